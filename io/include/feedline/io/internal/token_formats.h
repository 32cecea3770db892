// The files of tokens that Megatron-LM and llm.c write.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "feedline/core/dtype.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

/// A run of tokens in a file.
struct TokenRun {
  DType dtype;
  std::uint64_t offset;  ///< in bytes
  std::uint64_t count;
};

/// The tokens of a file of `size` bytes that starts with `head`, if that is llm.c's header. Throws
/// DataError if the header does not fit the file.
std::optional<TokenRun> llmc_tokens(std::string_view head, std::uint64_t size);

/// Whether a file that starts with `head` is the .idx of a Megatron pair, in any of its formats.
bool is_megatron_index(std::string_view head);

/// The header of a Megatron .idx, which says where the documents lie in its .bin. Making one costs
/// the same for any size, and each entry is checked when it is used. Immutable.
class MegatronIndex {
 public:
  /// Throws DataError if the .idx is damaged, or does not fit a .bin of `bin_size` bytes.
  MegatronIndex(const File& idx, std::uint64_t idx_size, std::uint64_t bin_size);

  DType dtype() const noexcept { return dtype_; }
  std::uint64_t documents() const noexcept { return marks_ > 1 ? marks_ - 1 : sequences_; }

  /// All sequences of a document, which lies inside the .bin. It reads `idx` unverified, and throws
  /// DataError.
  TokenRun find(const File& idx, std::uint64_t document) const;

 private:
  std::uint64_t starts_at() const noexcept;
  std::uint64_t marks_at() const noexcept;

  DType dtype_;
  std::uint64_t sequences_;
  /// The number of each document's first sequence, and then their count. A writer that ended no
  /// document leaves a single mark, and each sequence is a document then.
  std::uint64_t marks_;
  std::uint64_t bin_size_;
};

}  // namespace feedline::io
