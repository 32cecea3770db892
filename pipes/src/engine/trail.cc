#include "feedline/pipes/internal/trail.h"

#include <algorithm>

#include "engine/contents.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {

void add_part(Makeup& whole, const Sample& part, std::uint64_t detail) noexcept {
  whole.parts = static_cast<std::uint32_t>(derive(identity_of(part) + whole.parts, detail));
  if (!part.makeup.has_contents()) return;
  for (std::size_t slot = 0; slot < whole.contents.size(); ++slot) {
    blend(whole.contents[slot], part.makeup.contents[slot]);
  }
}

void Trail::add(const Makeup::Contents& contents, std::uint64_t salt) noexcept {
  const auto factor = static_cast<std::uint32_t>(scramble(salt)) | 1U;
  for (std::size_t slot = 0; slot < fields_.size(); ++slot)
    fields_[slot] += contents[slot] * factor;
}

Trail Trail::since(const Trail& earlier) const noexcept {
  Trail stretch = *this;
  stretch.first_ = earlier.end_;
  stretch.identities_ -= earlier.identities_;
  for (std::size_t slot = 0; slot < fields_.size(); ++slot) {
    stretch.fields_[slot] -= earlier.fields_[slot];
  }
  return stretch;
}

Value Trail::encode() const {
  if (size() == 0) return {};
  List encoded{size(), identities_};
  std::size_t used = fields_.size();
  while (used > 0 && fields_[used - 1] == 0) --used;
  encoded.insert(encoded.end(), fields_.begin(), fields_.begin() + used);
  return encoded;
}

Trail Trail::decode(const Value& encoded, std::uint64_t first) {
  Trail trail(first);
  if (encoded.is_none()) return trail;
  const List& fields = fields_of(encoded, 2, trail.fields_.size());
  trail.end_ += count_of(fields[0]);
  trail.identities_ = static_cast<std::uint32_t>(count_of(fields[1]));
  for (std::size_t at = 2; at < fields.size(); ++at) {
    trail.fields_[at - 2] = static_cast<std::uint32_t>(count_of(fields[at]));
  }
  return trail;
}

void Retrace::add(const Sample& sample) noexcept {
  const Makeup::Contents& contents = sample.makeup.contents;
  for (std::size_t slot = 0; slot < changes_.size() && trail_.size() > 0; ++slot) {
    changes_[slot] += contents[slot] != last_[slot] ? 1 : 0;
  }
  last_ = contents;
  trail_.add(sample);
}

Retrace Retrace::since(const Retrace& earlier) const noexcept {
  Retrace stretch = *this;
  stretch.trail_ = trail_.since(earlier.trail_);
  for (std::size_t slot = 0; slot < changes_.size(); ++slot) {
    stretch.changes_[slot] -= earlier.changes_[slot];
  }
  return stretch;
}

Likeness Retrace::compare(const Trail& other) const noexcept {
  const std::uint64_t size = trail_.size();
  if (size != other.size() || trail_.identities_ != other.identities_) {
    return Likeness::kOtherSamples;
  }
  if (trail_.fields_ == other.fields_) return Likeness::kSame;

  // How often the liveliest field changes: among those that are equal, and among the discrete ones
  // that are not.
  std::uint64_t equal_changes = 0;
  std::uint64_t other_changes = 0;
  bool discrete_equal = false;
  bool discrete_other = false;
  for (std::size_t slot = 0; slot < changes_.size(); ++slot) {
    const bool discrete = slot < kDiscreteSlots;
    if (trail_.fields_[slot] == other.fields_[slot]) {
      equal_changes = std::max<std::uint64_t>(equal_changes, changes_[slot]);
      discrete_equal |= discrete && other.fields_[slot] != 0;
    } else if (discrete) {
      other_changes = std::max<std::uint64_t>(other_changes, changes_[slot]);
      discrete_other = true;
    }
  }
  if (size < kEnoughToCompare && discrete_equal) return Likeness::kSame;
  // A field that is new in almost every sample looks like an id.
  const bool id_differs = discrete_other && 5 * other_changes >= 4 * (size - 1);
  // An equal field that has not varied yet may be the label of data that is sorted by class.
  if (equal_changes == 0 && (id_differs || (discrete_other && !discrete_equal))) {
    return Likeness::kOtherContents;
  }
  // Beside such a field that differs, the equal one may be a mere counter.
  const bool identified = 4 * equal_changes >= size && !id_differs;
  return identified ? Likeness::kSame : Likeness::kDoubtful;
}

}  // namespace feedline::engine
