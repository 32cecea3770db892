#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "files/buffered_input.h"
#include "tar/tar_header.h"

namespace feedline::io {

struct TarMember {
  enum class Kind : std::uint8_t { kFile, kHardLink, kSymbolicLink, kOther };

  Kind kind = Kind::kOther;
  /// The bytes as stored, in whatever encoding.
  std::string name{};
  std::string link{};
  std::uint64_t size = 0;
  /// Where its first header starts, and its data.
  std::uint64_t header_offset = 0;
  std::uint64_t data_offset = 0;
  bool sparse = false;
};

/// Walks through a v7, ustar, star, GNU or pax archive, or several that were joined.
///
/// libarchive is no substitute: it takes an archive that is cut between two members for a whole
/// one, and recodes names by the locale, which would let two ranks see different keys.
class TarReader {
 public:
  /// `start` is the offset of a member's first header.
  explicit TarReader(BufferedInput input, std::uint64_t start = 0)
      : input_(std::move(input)), next_header_(start) {}

  /// Moves on, whether or not the last member was read. Throws DataError for a damaged archive,
  /// and for one that lacks its end marker.
  std::optional<TarMember> next();

  /// The contents of the file that `next` has just returned. Throws DataError.
  Buffer read();

  /// As in "member 17.jpg", or "after member 17.jpg" once its data is behind. May be empty.
  std::string place() const;

  /// Whether an error came from reading the file, not from what is in it.
  bool input_failed() const noexcept { return input_.failed(); }

 private:
  bool find_header();
  std::string_view peek_block();
  std::string read_extension(std::uint64_t size);
  void start_member(const TarHeader& header, TarExtensions extensions);
  void read_old_sparse_map(const TarHeader& header, TarExtensions& extensions);
  void read_sparse_map_from_data();

  BufferedInput input_;
  std::uint64_t next_header_;
  std::uint64_t archive_start_ = 0;
  TarMember member_;
  bool inside_member_ = false;
  std::vector<std::uint64_t> sparse_map_;
  bool map_in_data_ = false;
};

}  // namespace feedline::io
