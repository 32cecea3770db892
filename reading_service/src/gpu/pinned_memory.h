#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/caching_allocator.h"
#include "gpu/device.h"

namespace feedline::gpu {

/// Owns a loader's page-locked host memory: a pool, and the registrations of the shared blocks in
/// which workers send batches. Thread-safe.
class PinnedMemory {
 public:
  explicit PinnedMemory(const std::shared_ptr<Device>& device);

  Allocator& pool() noexcept { return pool_; }

  /// Pins a worker's block, as in `BatchMemory::adopt`, unless it is pinned already or not
  /// `wanted`. It stays pinned while the result exists. That is empty if it is not pinned.
  Buffer pin_block(const Buffer& block, std::uint64_t generation, bool wanted);

  /// Whether `bytes` are pinned here.
  bool holds(const Buffer& bytes);

  /// Counts a step, and unpins the workers' blocks that have gone unused for many steps.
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
