#include "workers/control_block.h"

#include <algorithm>

namespace feedline::workers {
namespace {

/// Only the pages in use cost memory.
constexpr std::uint64_t kFirstArena = std::uint64_t{64} << 20U;

}  // namespace

struct alignas(WorkerStatus) ControlBlock::Header {
  std::uint64_t workers;
  std::uint64_t spec_size;
  /// Where the unclaimed part of the file starts.
  std::atomic<std::uint64_t> frontier{0};
  std::atomic<pid_t> server_pid{0};

  std::uint64_t spec_start() const {
    return whole_pages(sizeof(Header) + workers * sizeof(WorkerStatus));
  }
  std::uint64_t size() const { return spec_start() + whole_pages(spec_size); }
};

ControlBlock::ControlBlock(std::size_t workers, std::string_view spec)
    : file_(std::make_shared<SharedFile>()) {
  const std::uint64_t size = Header{workers, spec.size()}.size();
  file_->grow(size);
  memory_ = file_->map({0, size});
  new (memory_.data()) Header{workers, spec.size(), size};
  std::ranges::uninitialized_value_construct(this->workers());
  std::ranges::copy(spec, reinterpret_cast<char*>(memory_.data() + header().spec_start()));
}

ControlBlock::ControlBlock(Descriptor file) : file_(std::make_shared<SharedFile>(std::move(file))) {
  memory_ = file_->map({0, whole_pages(sizeof(Header))});
  memory_ = file_->map({0, header().size()});
}

ControlBlock::Header& ControlBlock::header() const noexcept {
  return *reinterpret_cast<Header*>(memory_.data());
}

std::span<WorkerStatus> ControlBlock::workers() const noexcept {
  return {reinterpret_cast<WorkerStatus*>(memory_.data() + sizeof(Header)), header().workers};
}

std::string_view ControlBlock::spec() const noexcept {
  return memory_.view().substr(header().spec_start(), header().spec_size);
}

std::atomic<pid_t>& ControlBlock::server_pid() const noexcept { return header().server_pid; }

Extent ControlBlock::claim(Arenas& arenas, std::uint64_t size) const {
  const auto earlier = arenas.all();
  size = std::max(whole_pages(size), earlier.empty() ? kFirstArena : 2 * earlier.back().size);
  const Extent arena{header().frontier.fetch_add(size), size};
  file_->grow(arena.end());
  arenas.extents.at(earlier.size()) = arena;
  ++arenas.count;
  return arena;
}

void ControlBlock::discard_spec() const noexcept {
  file_->discard({header().spec_start(), whole_pages(header().spec_size)});
}

}  // namespace feedline::workers
