#include "gpu/caching_allocator.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>

#include "feedline/core/errors.h"
#include "pages.h"

namespace feedline::gpu {

struct CachingAllocator::Blocks {
  std::mutex mutex;  // guards everything below
  std::multimap<std::size_t, Buffer> idle;
  /// The end of each block in use, by its start.
  std::map<const std::byte*, const std::byte*> busy;
};

CachingAllocator::CachingAllocator(Make make)
    : make_(std::move(make)), blocks_(std::make_shared<Blocks>()) {}

Buffer CachingAllocator::take(std::size_t size) {
  const std::size_t capacity = block_size_for(size);
  {
    const std::lock_guard lock(blocks_->mutex);
    const auto fitting = blocks_->idle.lower_bound(capacity);
    if (fitting != blocks_->idle.end() && fitting->first <= 2 * capacity) {
      return std::move(blocks_->idle.extract(fitting).mapped());
    }
  }
  try {
    return make_(capacity);
  } catch (const Error&) {
    const std::lock_guard lock(blocks_->mutex);
    if (blocks_->idle.empty()) throw;
    blocks_->idle.clear();
  }
  return make_(capacity);
}

Buffer CachingAllocator::allocate(std::size_t size) {
  const Buffer block = take(size);
  std::shared_ptr<std::byte> owner(block.data(),
                                   [cache = std::weak_ptr(blocks_), block](const std::byte* start) {
                                     const std::shared_ptr<Blocks> blocks = cache.lock();
                                     if (!blocks) return;
                                     const std::lock_guard lock(blocks->mutex);
                                     blocks->busy.erase(start);
                                     blocks->idle.emplace(block.size(), block);
                                   });
  const std::lock_guard lock(blocks_->mutex);
  blocks_->busy[block.data()] = block.data() + block.size();
  return {std::move(owner), block.data(), size};
}

bool CachingAllocator::holds(const Buffer& bytes) const {
  const std::lock_guard lock(blocks_->mutex);
  const auto after = blocks_->busy.upper_bound(bytes.data());
  return after != blocks_->busy.begin() &&
         std::less_equal<>()(bytes.data() + bytes.size(), std::prev(after)->second);
}

}  // namespace feedline::gpu
