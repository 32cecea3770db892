// The frames of MPEG audio. Only walking them shows a file's true length, and whether it is whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace feedline::io {

/// The size of the ID3v2 tag that `bytes` starts with, or 0.
std::uint64_t id3_size(std::string_view bytes);

/// Where the first run of frames in `bytes` begins.
std::optional<std::size_t> find_mpeg_frames(std::string_view bytes);

/// The part of a file from its first frame to its last. Throws DataError if it is cut short, or if
/// anything but tags lies between its frames.
std::string_view checked_mpeg_frames(std::string_view file);

}  // namespace feedline::io
