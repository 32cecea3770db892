#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "feedline/core/buffer.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

enum class Compression : std::uint8_t { kNone, kGzip, kZlib, kZstd, kXz, kBzip2 };

/// Enough of a file's start to recognise it by.
inline constexpr std::size_t kHeadSize = 64;

/// The compression that a file's first bytes show. Bare zlib has no mark that tells it from text.
Compression compression_of(std::string_view head);

/// The size of the contents of a file of `size` bytes, if its first and last bytes state a likely
/// one. For a file of several frames or members, that may be the size of only one.
std::optional<std::uint64_t> unpacked_size(std::string_view head, std::string_view tail,
                                           std::uint64_t size);

/// The contents of all the frames or members in `input`. Input that ends inside one, or fails a
/// checksum, is a DataError.
StreamPtr decompress(StreamPtr input, Compression compression);

/// The same in memory. Contents of more than `limit` bytes are a DataError.
Buffer decompress(const Buffer& input, Compression compression, std::uint64_t limit);

}  // namespace feedline::io
