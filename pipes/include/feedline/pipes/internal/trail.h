// How a run notices that samples are not those that an earlier run, or another rank, has read.
#pragma once

#include <array>
#include <cstdint>

#include "feedline/core/random.h"
#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

/// Hashes an item field by field, so that a comparison can tell other samples from the same ones
/// with other augmentation. It looks at a bounded part of large fields. With `identify`, it asks
/// objects for their likeness, which may take an interpreter's lock.
Makeup::Contents contents_of(const Value& item, bool identify);

/// One hash of all that `contents_of` looks at.
std::uint64_t sketch_of(const Value& item);

/// Tells a sample from the others of its stage.
inline std::uint64_t identity_of(const Sample& sample) noexcept {
  return sample.occurrence + sample.makeup.parts * 0x9e3779b97f4a7c15ULL;
}

/// Notes in `whole` that `part` went into it. `detail` is whatever else decided the outcome.
void add_part(Makeup& whole, const Sample& part, std::uint64_t detail = 0) noexcept;

/// A digest of consecutive samples. States hold these, so the arithmetic must never change.
class Trail {
 public:
  /// The samples that are added get the numbers from `first` on.
  explicit Trail(std::uint64_t first = 0) noexcept : end_(first), first_(first) {}

  void add(const Sample& sample) noexcept {
    const std::uint64_t salt = ++end_ * 0xd1b54a32d192ed03ULL;
    identities_ += static_cast<std::uint32_t>(scramble(identity_of(sample) + salt));
    if (sample.makeup.has_contents()) add(sample.makeup.contents, salt);
  }

  std::uint64_t size() const noexcept { return end_ - first_; }
  std::uint64_t first() const noexcept { return first_; }
  std::uint64_t end() const noexcept { return end_; }

  /// The samples that were added since this trail was `earlier`.
  Trail since(const Trail& earlier) const noexcept;

  /// As plain JSON data, which is None if it is empty.
  Value encode() const;
  /// Its samples have the numbers from `first` on. Throws StateError.
  static Trail decode(const Value& encoded, std::uint64_t first = 0);

  friend bool operator==(const Trail&, const Trail&) = default;

 private:
  friend class Retrace;
  using Sums = std::array<std::uint32_t, std::tuple_size_v<Makeup::Contents>>;

  void add(const Makeup::Contents& contents, std::uint64_t salt) noexcept;

  std::uint64_t end_;
  std::uint64_t first_;
  std::uint32_t identities_ = 0;
  Sums fields_{};
};

enum class Likeness : std::uint8_t {
  kSame,           ///< the same samples, though perhaps augmented differently
  kDoubtful,       ///< fields differ, and none shows that the samples are the same
  kOtherContents,  ///< the numbers or texts that tell the items apart differ
  kOtherSamples,   ///< they come from other records, or there are more or fewer
};

/// A trail that is to be compared with another. It also notes how often each field changes from
/// one sample to the next: a field that does so, and is equal in both, identifies the samples.
class Retrace {
 public:
  explicit Retrace(std::uint64_t first = 0) noexcept : trail_(first) {}

  void add(const Sample& sample) noexcept;
  const Trail& trail() const noexcept { return trail_; }
  Retrace since(const Retrace& earlier) const noexcept;

  Likeness compare(const Trail& other) const noexcept;
  /// Whether any field differs from one sample to the next.
  bool varies() const noexcept { return changes_ != Trail::Sums{}; }

 private:
  Trail trail_;
  Trail::Sums changes_{};
  Makeup::Contents last_{};
};

/// So many items are enough to tell whether a user's object has gone on where it was.
inline constexpr std::uint64_t kEnoughToCompare = 8;

}  // namespace feedline::engine
