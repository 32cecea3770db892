#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "feedline/core/buffer.h"
#include "workers/control_block.h"

namespace feedline::workers {

/// The pages of the shared file that one allocation got.
struct Block {
  Extent arena;
  Extent pages;
  /// How often its pages have been freed, to be replaced by new ones.
  std::uint64_t generation = 0;
};

/// Where a buffer lies in the shared file.
struct Location {
  Block block;
  /// From the start of the block.
  std::uint64_t start = 0;
};

/// One process's pool of shared memory. Blocks are cut from a few large arenas, so any number of
/// them costs no descriptor and hardly any mappings.
class SharedPool final : public Allocator {
 public:
  /// Anything smaller is ordinary memory, and travels inside its message.
  static constexpr std::size_t kSmallestShared = 4096;

  /// From this size on, a block is worth getting back early.
  static constexpr std::size_t kSmallestRecalled = std::size_t{256} << 10U;

  /// Notes the arenas that it claims in `arenas`, which must outlive the pool.
  SharedPool(ControlBlock control, Arenas& arenas);

  Buffer allocate(std::size_t size) override;

  /// Has `allocate` call `recall` before it takes a large block, which may bring blocks back.
  void set_recall(std::function<void()> recall) { recall_ = std::move(recall); }

  /// Where `bytes` lie, if it is in one of this pool's blocks, whoever owns the buffer.
  std::optional<Location> locate(const Buffer& bytes) const;

  /// Frees the pages of the blocks that have been idle since before `time`.
  void trim(Clock::time_point time);

  /// Trims, now and then, the blocks that a steady run no longer needs.
  void tidy();

 private:
  struct FreeLists;

  Buffer cut(std::uint64_t capacity);

  ControlBlock control_;
  Arenas& arenas_;
  std::function<void()> recall_;
  std::shared_ptr<FreeLists> lists_;
};

}  // namespace feedline::workers
