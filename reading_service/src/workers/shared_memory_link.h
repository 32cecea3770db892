#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "feedline/core/internal/wire.h"
#include "feedline/pipes/internal/batch_memory.h"
#include "workers/shared_pool.h"

namespace feedline::workers {

/// One end of the link between a loader and one worker. A message's large buffers stay in shared
/// memory, on loan: the sender keeps them until a later message says that the receiver has released
/// them. One caller at a time. The buffers that it hands out may outlive it, and end on any thread.
class SharedMemoryLink {
 public:
  /// What becomes of bytes that are themselves on loan from another process.
  enum class Borrowed : std::uint8_t {
    kCopy,
    kPassOn,  ///< only for a receiver that does not write to them
  };

  /// `pool` must outlive the link. Large blocks are repaid through `shortcut` while that has room.
  SharedMemoryLink(const std::shared_ptr<SharedFile>& file, SharedPool& pool,
                   std::shared_ptr<RepaidLoans> shortcut = nullptr);

  /// Ends the loans that the other end has repaid through its `shortcut`.
  void collect(RepaidLoans& shortcut);

  /// The message that `write` composes. If that throws, nothing is lent.
  std::string pack(const std::function<void(WireWriter&)>& write,
                   Borrowed borrowed = Borrowed::kCopy);

  /// Lets `read` take a message apart. The loans are settled whatever it reads or throws. If
  /// there is an `adopter`, the borrowed buffers pass through it.
  void unpack(std::string_view message, const std::function<void(WireReader&)>& read,
              engine::BatchMemory* adopter = nullptr);

  /// For when the other end is dead: ends the loans to it, and frees its `arenas`. Each block that
  /// is still held here is freed with its last buffer instead.
  void close(std::span<const Extent> arenas);

 private:
  struct Borrowings;
  struct Lease;
  class OutgoingBuffers;

  Buffer borrow(WireReader& in);

  std::shared_ptr<SharedFile> file_;
  SharedPool& pool_;
  std::shared_ptr<Borrowings> borrowings_;
  std::unordered_map<std::uint64_t, Buffer> lent_;
  std::uint64_t loans_ = 0;
};

}  // namespace feedline::workers
