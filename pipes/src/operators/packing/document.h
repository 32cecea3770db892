#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "feedline/core/value.h"

namespace feedline::engine {

/// One sample's tokens, followed by the end-of-sequence token if there is one. Immutable.
class Document {
 public:
  /// Takes a list of ints, a tensor of any integer type, or bytes. Throws DataError.
  Document(const Value& tokens, std::optional<std::int64_t> eos);

  std::uint64_t size() const noexcept { return length_ + (eos_ ? 1 : 0); }

  /// Fills `out` with the tokens from `first` on.
  void copy(std::uint64_t first, std::span<std::int64_t> out) const;

 private:
  Tensor tokens_;
  std::uint64_t length_;
  std::optional<std::int64_t> eos_;
};

/// Writes one of `pack`'s rows, segment by segment.
class PackedRow {
 public:
  explicit PackedRow(std::uint64_t seq_len);

  std::uint64_t room() const noexcept { return seq_len_ - filled_; }
  bool empty() const noexcept { return filled_ == 0; }

  /// Adds `size` of the document's tokens, from `first` on, as a segment. They must fit.
  void add(const Document& document, std::uint64_t first, std::uint64_t size);

  Value finish(std::int64_t pad_value) &&;

 private:
  std::uint64_t seq_len_;
  Tensor tokens_;
  Tensor positions_;
  Tensor segments_;
  std::uint64_t filled_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace feedline::engine
