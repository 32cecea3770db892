#pragma once

#include <functional>
#include <memory>

#include "feedline/core/buffer.h"

namespace feedline::gpu {

/// Reuses blocks of pinned or device memory, which are slow to allocate and to free. Thread-safe.
/// Its buffers may outlive it.
class CachingAllocator final : public Allocator {
 public:
  /// Makes a block of whole pages. It throws Error if there is no room.
  using Make = std::function<Buffer(std::size_t size)>;

  explicit CachingAllocator(Make make);

  Buffer allocate(std::size_t size) override;

  /// Whether `bytes` lie in one of the blocks that are in use.
  bool holds(const Buffer& bytes) const;

 private:
  struct Blocks;

  Buffer take(std::size_t size);

  Make make_;
  std::shared_ptr<Blocks> blocks_;
};

}  // namespace feedline::gpu
