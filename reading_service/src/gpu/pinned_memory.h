#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/caching_allocator.h"
#include "gpu/device.h"

namespace feedline::gpu {

/// Host memory that a GPU can read by itself: a pool of its own, and the blocks that worker
/// processes keep sending. Thread-safe.
class PinnedMemory {
 public:
  explicit PinnedMemory(const std::shared_ptr<Device>& device);

  Allocator& pool() noexcept { return pool_; }

  /// Pins a worker's block, as in `BatchMemory::adopt`, unless it is pinned already or not
  /// `wanted`. Returns a share in the pinning, which is empty if there is none.
  Buffer pin_block(const Buffer& block, std::uint64_t generation, bool wanted);

  /// Whether `bytes` are pinned here.
  bool holds(const Buffer& bytes);

  /// Counts a step, and unpins the workers' blocks that have not come for very many.
  void age();

 private:
  struct Registration {
    Buffer pinned;
    std::uint64_t generation = 0;
    std::uint64_t last_step = 0;
  };

  std::shared_ptr<Device> device_;
  CachingAllocator pool_;
  std::mutex mutex_;  // guards everything below
  std::map<const std::byte*, Registration> registrations_;
  std::uint64_t step_ = 0;
};

}  // namespace feedline::gpu
