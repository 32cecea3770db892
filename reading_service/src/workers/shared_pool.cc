#include "workers/shared_pool.h"

#include <map>
#include <mutex>
#include <new>
#include <vector>

namespace feedline::workers {
namespace {

/// How long a block may stay idle before its pages are freed.
constexpr std::chrono::seconds kIdleTime{10};
constexpr std::uint64_t kLargest = std::uint64_t{1} << 46U;

}  // namespace

struct SharedPool::FreeLists {
  struct Idle {
    Buffer memory;
    Clock::time_point since;
    bool resident = true;
  };

  std::mutex mutex;  // guards everything below
  std::map<const std::byte*, Block> blocks;
  /// By capacity. The last to come back is the first to go out, as its pages are the warmest.
  std::map<std::uint64_t, std::vector<Idle>> idle;
  Extent arena;
  std::uint64_t used = 0;
  Clock::time_point tidied = Clock::now();
};

SharedPool::SharedPool(ControlBlock control, Arenas& arenas)
    : control_(std::move(control)), arenas_(arenas), lists_(std::make_shared<FreeLists>()) {}

Buffer SharedPool::cut(std::uint64_t capacity) {
  const std::lock_guard lock(lists_->mutex);
  if (auto& list = lists_->idle[capacity]; !list.empty()) {
    Buffer memory = std::move(list.back().memory);
    list.pop_back();
    return memory;
  }
  if (capacity > lists_->arena.size - lists_->used) {
    lists_->arena = control_.claim(arenas_, capacity);
    lists_->used = 0;
  }
  const Extent arena = lists_->arena;
  Buffer memory = control_.file()->map(arena).slice(lists_->used, capacity);
  lists_->blocks[memory.data()] = {arena, {arena.offset + lists_->used, capacity}};
  lists_->used += capacity;
  return memory;
}

Buffer SharedPool::allocate(std::size_t size) {
  if (size < kSmallestShared) return Buffer::allocate(size);
  if (size > kLargest) throw std::bad_alloc();
  if (size >= kSmallestRecalled && recall_) recall_();
  const Buffer memory = cut(block_size_for(size));
  std::shared_ptr<std::byte> owner(memory.data(), [lists = lists_, memory](std::byte*) {
    const std::lock_guard lock(lists->mutex);
    lists->idle[memory.size()].push_back({memory, Clock::now()});
  });
  return {std::move(owner), memory.data(), size};
}

std::optional<Location> SharedPool::locate(const Buffer& bytes) const {
  const std::lock_guard lock(lists_->mutex);
  const auto after = lists_->blocks.upper_bound(bytes.data());
  if (after == lists_->blocks.begin()) return std::nullopt;
  const auto& [first, block] = *std::prev(after);
  const std::uint64_t start =
      reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(first);
  if (start + bytes.size() > block.pages.size) return std::nullopt;
  return Location{block, start};
}

void SharedPool::trim(Clock::time_point time) {
  const std::lock_guard lock(lists_->mutex);
  for (auto& [capacity, list] : lists_->idle) {
    for (FreeLists::Idle& idle : list) {
      if (idle.since >= time || !std::exchange(idle.resident, false)) continue;
      Block& block = lists_->blocks.at(idle.memory.data());
      control_.file()->discard(block.pages);
      ++block.generation;
    }
  }
}

void SharedPool::tidy() {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(lists_->mutex);
  if (now - lists_->tidied < kIdleTime) return;
  const Clock::time_point before = std::exchange(lists_->tidied, now);
  lock.unlock();
  trim(before);
}

}  // namespace feedline::workers
