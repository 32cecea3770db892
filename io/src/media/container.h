#pragma once

#include <cstdint>
#include <string_view>

#include "media/media_bytes.h"

namespace feedline::io::media {

/// How much a file says about its packets before they are read.
enum class Container : std::uint8_t {
  kTable,      ///< MP4, where FFmpeg lists all packets when it opens the file
  kFragments,  ///< MP4 whose fragments FFmpeg finds only as it reaches them
  kMatroska,   ///< also WebM. It may list its key frames
  kOther,      ///< its timestamps are not relied on
};

/// Looks at the file's outline. Throws DataError if that shows it to be cut, which FFmpeg would
/// take for a shorter file, or if it claims so many packets that listing them would exhaust the
/// memory.
///
/// Without `sound`, it hides an MP4's sound tracks, whose tables are often longer than the video's.
Container examine(MediaBytes& bytes, bool sound = true);

/// Whether `bytes` start as MP4, Matroska, AAC or another file for FFmpeg does.
bool is_media_container(std::string_view bytes);

}  // namespace feedline::io::media
