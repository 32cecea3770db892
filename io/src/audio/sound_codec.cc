#include "audio/sound_codec.h"

#include <fmt/core.h>

#include <algorithm>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/scratch.h"

namespace feedline::io {

void SoundCodec::read(std::int64_t first, std::int64_t count, float* out) {
  if (first != position_ && seek(first)) position_ = first;
  if (first != position_) {
    constexpr std::int64_t kAtOnce = 4096;
    const Scratch unwanted(kAtOnce * info_.channels * sizeof(float));
    while (position_ < first) take(std::min(kAtOnce, first - position_), unwanted.as<float>());
  }
  take(count, out);
}

void SoundCodec::take(std::int64_t count, float* out) {
  check_interrupt();
  const std::int64_t found = next(count, out);
  position_ += found;
  if (found == count) return;
  throw cut_sound("sound", fmt::format("it ends after {} of {} samples", position_, info_.samples));
}

DataError cut_sound(std::string_view format, std::string_view sign) {
  return DataError(fmt::format("the {} file is cut short: {}", format, sign));
}

DataError damaged_sound(std::string_view format, std::string_view sign) {
  return DataError(fmt::format("the {} file is damaged: {}", format, sign));
}

}  // namespace feedline::io
