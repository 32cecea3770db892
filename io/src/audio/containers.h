// Checks of what libsndfile passes over: it reads a file that is cut short as a shorter sound.
// Each throws DataError.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "audio/sound_codec.h"

namespace feedline::io {

/// The samples' place in a file that is made of chunks.
struct DataChunk {
  std::string_view format;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool is_mpeg = false;
};

/// Nothing unless the file is a WAV, RF64, Wave64, AIFF or CAF. Where a writer to a pipe could not
/// state the size, it is overlaid on `bytes`.
std::optional<DataChunk> find_data_chunk(MediaBytes& bytes);

void check_au(MediaBytes& bytes);

/// The number of samples that a NIST SPHERE file should have, or 0 if it does not say.
std::int64_t sphere_samples(MediaBytes& bytes);

/// Checks each page. False if the file holds something else than one Vorbis or Opus stream.
bool check_ogg(std::string_view bytes);

}  // namespace feedline::io
