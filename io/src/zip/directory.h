#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// An entry of a zip's central directory.
struct ZipMember {
  enum class Kind : std::uint8_t { kPlain, kEncrypted, kLink };

  std::string name{};  ///< a folder's ends in a slash
  Kind kind = Kind::kPlain;
  std::uint64_t method = 0;  ///< of compression, as the format numbers them
  std::uint64_t header_offset = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

/// The members in their stored order. It reads nothing but the directory. Throws DataError.
std::vector<ZipMember> read_zip_directory(const FileInfo& zip);

}  // namespace feedline::io
