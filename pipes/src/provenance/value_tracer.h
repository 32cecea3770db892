#pragma once

#include <map>
#include <optional>

#include "engine/contents.h"
#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

/// Recognises the samples that a user's code hands back as bare values, in another order or with
/// some left out. It may take an interpreter's lock.
class ValueTracer {
 public:
  void add(const Sample& sample) { known_.emplace(likeness_of(sample.value), sample.provenance()); }

  /// Forgets a sample that had this value, and says where it came from. Of several, it takes the
  /// oldest or the newest.
  std::optional<Provenance> take(const Value& value, bool newest) {
    const auto [first, end] = known_.equal_range(likeness_of(value));
    if (first == end) return std::nullopt;
    return std::move(known_.extract(newest ? std::prev(end) : first).mapped());
  }

  std::size_t size() const noexcept { return known_.size(); }

 private:
  std::multimap<std::uint64_t, Provenance> known_;
};

}  // namespace feedline::engine
