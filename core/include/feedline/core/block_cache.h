#pragma once

#include <cstddef>

// Internal: it is installed only because `Dict` allocates with it.
//
// Small blocks of memory that one thread makes and another frees, as most of a sample is. `malloc`
// answers that with a lock, and by merging each block with neighbours that have long left the
// processor's cache. Here a freed block is only a pointer in a list, and threads trade whole runs
// of pointers. No call waits for another thread, and a bounded amount of memory lies idle.

namespace feedline::block_cache {

/// Like `operator new`.
void* allocate(std::size_t size);

/// `size` must be the one that `block` was allocated with.
void release(void* block, std::size_t size) noexcept;

/// Returns the idle blocks to the system, except those in other threads' own lists.
void trim();

/// For the standard library.
template <class T>
struct Allocator {
  using value_type = T;

  Allocator() = default;
  template <class U>
  Allocator(const Allocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(block_cache::allocate(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept { release(block, count * sizeof(T)); }

  friend bool operator==(const Allocator&, const Allocator&) = default;
};

}  // namespace feedline::block_cache
