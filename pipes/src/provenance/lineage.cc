#include <atomic>

#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

struct Lineage::Joined {
  Kind kind;
  std::vector<Provenance> parts;
  std::size_t bytes = sizeof(Joined) + parts.capacity() * sizeof(Provenance);
  std::atomic<std::size_t> references{1};
};

Lineage::Lineage(Kind kind, std::vector<Provenance> parts)
    : joined_(new Joined{kind, std::move(parts)}) {
  for (const Provenance& part : joined_->parts) joined_->bytes += part.lineage.bytes();
}

bool Lineage::is(Kind kind) const noexcept { return !empty() && joined_->kind == kind; }

std::span<const Provenance> Lineage::parts() const noexcept {
  return empty() ? std::span<const Provenance>() : joined_->parts;
}

void Lineage::retain() const noexcept {
  joined_->references.fetch_add(1, std::memory_order_relaxed);
}

void Lineage::release() noexcept {
  if (joined_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete joined_;
}

std::size_t Lineage::share_of_bytes() const noexcept {
  return joined_->bytes / joined_->references.load(std::memory_order_relaxed);
}

}  // namespace feedline::engine
