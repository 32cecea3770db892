// mimalloc is no substitute. With version 2.0 behind `allocate` and `release`, parsing lines of
// JSON on one thread and freeing them on another took 1.2 times the processor time for 2 KB
// documents, and 1.5 times for short ones.

#include "feedline/core/block_cache.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <new>

namespace feedline::block_cache {
namespace {

#ifdef FEEDLINE_EXACT_MEMORY
constexpr std::size_t kLargest = 0;
#else
constexpr std::size_t kLargest = std::size_t{32} << 10U;
#endif

/// Sizes go up in steps of 16 to 128, and then in four steps to each power of two.
constexpr std::size_t kClasses = 8 + 4 * 8;

constexpr std::size_t class_of(std::size_t size) {
  if (size <= 128) return (size - 1) / 16;
  const auto shift = static_cast<std::size_t>(std::bit_width(size - 1)) - 3;
  return 4 * shift + ((size - 1) >> shift) - 16;
}

constexpr std::size_t capacity_of(std::size_t index) {
  return index < 8 ? 16 * (index + 1) : (index % 4 + 5) << (index / 4 + 3);
}

static_assert(capacity_of(class_of(129)) == 160 && class_of(32 << 10) == kClasses - 1);

/// How many blocks a thread moves at once, and how many a shared list keeps.
constexpr std::size_t kLongestRun = 32;
constexpr std::size_t kLongestShared = 65536;

constexpr auto fitting(std::size_t bytes, std::size_t most) {
  std::array<std::size_t, kClasses> counts{};
  for (std::size_t i = 0; i < kClasses; ++i) counts[i] = std::min(bytes / capacity_of(i), most);
  return counts;
}
constexpr auto kRun = fitting(std::size_t{64} << 10U, kLongestRun);
constexpr auto kDepth = fitting(std::size_t{8} << 20U, kLongestShared);

template <std::size_t kSize>
struct Stack {
  void move_to(auto& other, std::size_t moved) {
    count -= moved;
    std::copy_n(blocks.begin() + count, moved, other.blocks.begin() + other.count);
    other.count += moved;
  }

  void free(std::size_t freed) {
    for (; freed > 0; --freed) ::operator delete(blocks[--count]);
  }

  std::size_t count = 0;
  std::array<void*, kSize> blocks{};
};

/// Its mutex is taken only by `try_lock`. If it was held during a fork, the child uses `malloc`.
struct alignas(64) SharedList {
  std::mutex mutex;  // guards idle
  Stack<kLongestShared> idle;
};
constinit std::array<SharedList, kClasses> shared_lists;

using FreeList = Stack<2 * kLongestRun>;
using ThreadCache = std::array<FreeList, kClasses>;

/// Null before the thread's first use, and again once it is ending.
constinit thread_local ThreadCache* own_cache = nullptr;

void empty(ThreadCache& cache) {
  for (FreeList& list : cache) list.free(list.count);
}

[[gnu::noinline]] ThreadCache* open_cache() noexcept {
  struct Closer {
    ~Closer() {
      if (own_cache != nullptr) empty(*own_cache);
      delete own_cache;
      own_cache = nullptr;
    }
  };
  constinit thread_local bool opened = false;
  if (opened) return nullptr;
  opened = true;
  thread_local const Closer closer;
  return own_cache = new (std::nothrow) ThreadCache;
}

[[gnu::noinline]] void refill(FreeList& list, std::size_t index) {
  SharedList& shared = shared_lists[index];
  if (const std::unique_lock lock(shared.mutex, std::try_to_lock); lock) {
    shared.idle.move_to(list, std::min(kRun[index], shared.idle.count));
  }
  while (list.count < (kRun[index] + 3) / 4) {
    list.blocks[list.count] = ::operator new(capacity_of(index));
    ++list.count;
  }
}

[[gnu::noinline]] void unload(FreeList& list, std::size_t index) noexcept {
  SharedList& shared = shared_lists[index];
  if (const std::unique_lock lock(shared.mutex, std::try_to_lock);
      lock && shared.idle.count + kRun[index] <= kDepth[index]) {
    return list.move_to(shared.idle, kRun[index]);
  }
  list.free(kRun[index]);
}

/// The next block was last touched by another core, or long ago.
void prefetch(const void* block, std::size_t size) {
  constexpr std::size_t kMost = 2048;
  for (std::size_t at = 0; at < std::min(size, kMost); at += 64) {
    __builtin_prefetch(static_cast<const char*>(block) + at, 1);
  }
}

}  // namespace

void* allocate(std::size_t size) {
  if (size == 0 || size > kLargest) return ::operator new(size);
  const std::size_t index = class_of(size);
  ThreadCache* cache = own_cache != nullptr ? own_cache : open_cache();
  if (cache == nullptr) return ::operator new(capacity_of(index));
  FreeList& list = (*cache)[index];
  if (list.count == 0) refill(list, index);
  if (list.count > 1) prefetch(list.blocks[list.count - 2], capacity_of(index));
  return list.blocks[--list.count];
}

void release(void* block, std::size_t size) noexcept {
  if (size == 0 || size > kLargest) return ::operator delete(block);
  ThreadCache* cache = own_cache != nullptr ? own_cache : open_cache();
  if (cache == nullptr) return ::operator delete(block);
  const std::size_t index = class_of(size);
  FreeList& list = (*cache)[index];
  if (list.count == 2 * kRun[index]) unload(list, index);
  list.blocks[list.count++] = block;
}

void trim() {
  if (own_cache != nullptr) empty(*own_cache);
  for (SharedList& shared : shared_lists) {
    if (const std::unique_lock lock(shared.mutex, std::try_to_lock); lock) {
      shared.idle.free(shared.idle.count);
    }
  }
#ifdef __GLIBC__
  // Each thread's heap would otherwise keep what the busiest loader has ever had in it.
  malloc_trim(0);
#endif
}

}  // namespace feedline::block_cache
