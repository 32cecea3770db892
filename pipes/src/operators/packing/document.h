#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// One sample's tokens, followed by the end-of-sequence token if there is one, and the columns that
/// are packed beside them.
class Document {
 public:
  /// Tokens are a list of ints, a tensor of any integer type, or bytes. Throws DataError.
  Document(const Value& sample, const PackOptions& options);

  std::uint64_t size() const noexcept { return length_ + (eos_ ? 1 : 0); }

  /// About the memory that it holds.
  std::uint64_t footprint() const noexcept {
    return size() * sizeof(std::int64_t) * (1 + columns_.size());
  }

  /// Keeps the first `size` tokens, which must be fewer than it has. The end-of-sequence token goes
  /// with the rest, since the text does not end there.
  void truncate(std::uint64_t size);

  /// Fills `out` with the tokens from `first` on.
  void copy(std::uint64_t first, std::span<std::int64_t> out) const;

  /// Each of `PackOptions::columns` in the type that rows have, with `size()` elements.
  const std::vector<Tensor>& columns() const noexcept { return columns_; }

 private:
  Tensor tokens_;
  std::uint64_t length_;
  std::optional<std::int64_t> eos_;
  std::vector<Tensor> columns_;
};

/// Writes one of `pack`'s rows, segment by segment. `options` must outlive it.
class PackedRow {
 public:
  PackedRow(std::uint64_t seq_len, const PackOptions& options);

  std::uint64_t room() const noexcept { return seq_len_ - filled_ - unused_; }
  bool empty() const noexcept { return room() == seq_len_; }

  /// Adds `size` of the document's tokens, from `first` on, as a segment. They must fit.
  void add(const Document& document, std::uint64_t first, std::uint64_t size);

  /// Gives up the room for `size` tokens, which becomes padding at the row's end.
  void leave_unused(std::uint64_t size) noexcept { unused_ += size; }

  Value finish() &&;

 private:
  const PackOptions* options_;
  std::uint64_t seq_len_;
  Tensor tokens_;
  Tensor positions_;
  Tensor segments_;
  std::vector<Tensor> columns_;
  std::uint64_t filled_ = 0;
  std::uint64_t unused_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace feedline::engine
