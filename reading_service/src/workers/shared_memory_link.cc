#include "workers/shared_memory_link.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace feedline::workers {
namespace {

void write_extent(WireWriter& out, Extent extent) { out.number(extent.offset).number(extent.size); }
Extent read_extent(WireReader& in) { return {in.number(), in.number()}; }

/// The buffers that came with a message. A token is an index.
class IncomingBuffers final : public SideChannel {
 public:
  std::optional<std::string> put(const Buffer& /*bytes*/) override { return std::nullopt; }

  Buffer get(std::string_view token) override {
    const std::uint64_t index = WireReader(token).number();
    if (index >= buffers.size()) throw Error("a message from another process names no buffer");
    return buffers[index];
  }

  std::vector<Buffer> buffers;
};

}  // namespace

/// What this end has borrowed.
struct SharedMemoryLink::Borrowings {
  struct Held {
    std::uint64_t size = 0;
    std::size_t leases = 0;
  };

  void repay(std::uint64_t loan, std::uint64_t size) {
    if (shortcut && size >= SharedPool::kSmallestRecalled) {
      for (std::atomic<std::uint64_t>& slot : *shortcut) {
        if (std::uint64_t free = 0; slot.compare_exchange_strong(free, loan)) return;
      }
    }
    repaid.push_back(loan);
  }

  std::weak_ptr<SharedFile> file;
  Birthplace birthplace;
  std::mutex mutex;                    // guards everything below
  std::map<std::uint64_t, Held> held;  // by offset
  std::vector<std::uint64_t> repaid;   // of which the lender has not heard yet
  std::shared_ptr<RepaidLoans> shortcut;
  bool closed = false;
};

/// The deleter of a borrowed block.
struct SharedMemoryLink::Lease {
  void operator()(std::byte* pages) const {
    if (!borrowings->birthplace.here()) return;
    const std::lock_guard lock(borrowings->mutex);
    const auto held = borrowings->held.find(block.pages.offset);
    const bool last = --held->second.leases == 0;
    if (last) borrowings->held.erase(held);
    if (!borrowings->closed) {
      borrowings->repay(loan, block.pages.size);
    } else if (last) {
      madvise(pages, block.pages.size, MADV_REMOVE);
    }
  }

  std::shared_ptr<Borrowings> borrowings;
  std::uint64_t loan;
  Block block;
  Buffer mapping;
};

/// Collects the buffers that go with a message.
class SharedMemoryLink::OutgoingBuffers final : public SideChannel {
 public:
  OutgoingBuffers(const SharedMemoryLink& link, Borrowed borrowed)
      : link_(link), borrowed_(borrowed) {}

  std::optional<std::string> put(const Buffer& bytes) override {
    if (bytes.size() < SharedPool::kSmallestShared) return std::nullopt;
    WireWriter token;
    token.number(items.size());
    if (const auto location = locate(bytes)) {
      items.emplace_back(bytes, *location);
    } else {
      const Buffer copy = link_.pool_.allocate(bytes.size());
      std::memcpy(copy.data(), bytes.data(), bytes.size());
      items.emplace_back(copy, *link_.pool_.locate(copy));
    }
    return std::move(token).finish();
  }

  Buffer get(std::string_view /*token*/) override { return {}; }

  std::vector<std::pair<Buffer, Location>> items;

 private:
  std::optional<Location> locate(const Buffer& bytes) const {
    const auto* lease = std::get_deleter<Lease>(bytes.owner());
    if (lease == nullptr) return link_.pool_.locate(bytes);
    if (borrowed_ == Borrowed::kCopy || lease->borrowings->file.lock() != link_.file_) {
      return std::nullopt;
    }
    return Location{lease->block, static_cast<std::uint64_t>(bytes.data() - lease->mapping.data())};
  }

  const SharedMemoryLink& link_;
  Borrowed borrowed_;
};

SharedMemoryLink::SharedMemoryLink(const std::shared_ptr<SharedFile>& file, SharedPool& pool,
                                   std::shared_ptr<RepaidLoans> shortcut)
    : file_(file), pool_(pool), borrowings_(std::make_shared<Borrowings>()) {
  borrowings_->file = file;
  borrowings_->shortcut = std::move(shortcut);
}

void SharedMemoryLink::collect(RepaidLoans& shortcut) {
  for (std::atomic<std::uint64_t>& slot : shortcut) {
    if (slot != 0) lent_.erase(slot.exchange(0));
  }
}

std::string SharedMemoryLink::pack(const std::function<void(WireWriter&)>& write,
                                   Borrowed borrowed) {
  OutgoingBuffers outgoing(*this, borrowed);
  WireWriter body(&outgoing);
  write(body);

  WireWriter out;
  {
    const std::lock_guard lock(borrowings_->mutex);
    out.number(borrowings_->repaid.size());
    for (const std::uint64_t loan : std::exchange(borrowings_->repaid, {})) out.number(loan);
  }
  out.number(outgoing.items.size());
  for (auto& [bytes, location] : outgoing.items) {
    out.number(++loans_);
    write_extent(out, location.block.arena);
    write_extent(out, location.block.pages);
    out.number(location.block.generation).number(location.start).number(bytes.size());
    lent_.emplace(loans_, std::move(bytes));
  }
  out.text(std::move(body).finish());
  return std::move(out).finish();
}

Buffer SharedMemoryLink::borrow(WireReader& in) {
  const std::uint64_t loan = in.number();
  const Block block{read_extent(in), read_extent(in), in.number()};
  const std::uint64_t start = in.number();
  const std::uint64_t size = in.number();
  if (!block.arena.holds(block.pages) || !Extent{0, block.pages.size}.holds({start, size})) {
    throw Error("a message from another process points outside its block of shared memory");
  }
  const Buffer pages =
      file_->map(block.arena).slice(block.pages.offset - block.arena.offset, block.pages.size);
  {
    const std::lock_guard lock(borrowings_->mutex);
    Borrowings::Held& held = borrowings_->held[block.pages.offset];
    held.size = block.pages.size;
    ++held.leases;
  }
  std::shared_ptr<std::byte> owner(pages.data(), Lease{borrowings_, loan, block, pages});
  return Buffer(std::move(owner), pages.data(), pages.size()).slice(start, size);
}

void SharedMemoryLink::unpack(std::string_view message,
                              const std::function<void(WireReader&)>& read,
                              engine::BatchMemory* adopter) {
  WireReader in(message);
  for (std::size_t left = in.count(); left > 0; --left) lent_.erase(in.number());
  IncomingBuffers incoming;
  for (std::size_t left = in.count(); left > 0; --left) incoming.buffers.push_back(borrow(in));
  if (adopter != nullptr) {
    for (Buffer& bytes : incoming.buffers) {
      const Lease& lease = *std::get_deleter<Lease>(bytes.owner());
      bytes = adopter->adopt(bytes, lease.mapping, lease.block.generation);
    }
  }
  WireReader body(in.text(), &incoming);
  read(body);
}

void SharedMemoryLink::close(std::span<const Extent> arenas) {
  lent_.clear();
  const std::lock_guard lock(borrowings_->mutex);
  borrowings_->closed = true;
  borrowings_->shortcut = nullptr;
  for (const Extent arena : arenas) {
    std::uint64_t gap = arena.offset;
    const auto last = borrowings_->held.lower_bound(arena.end());
    for (auto held = borrowings_->held.lower_bound(arena.offset); held != last; ++held) {
      file_->discard({gap, held->first - gap});
      gap = held->first + held->second.size;
    }
    file_->discard({gap, arena.end() - gap});
    file_->forget(arena);
  }
}

}  // namespace feedline::workers
