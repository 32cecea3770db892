// soxr filters with Fourier transforms, so its rounding depends on where its input begins. A sound
// is therefore resampled in fixed pieces of whole seconds, each with a margin for the filter.

#include "audio/resample.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "audio/soxr_module.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/libraries.h"
#include "feedline/io/internal/scratch.h"

namespace feedline::io {
namespace {

constexpr std::int64_t kPieceSeconds = 5;
constexpr std::int64_t kFilterReach = 256;  // in samples at the lower rate
constexpr std::int64_t kMostRatio = 1024;

using Resample = decltype(&feedline_resample);

Resample load_resampler() {
  static std::atomic<Resample> loaded;  // No lock, which a forked child might find held.
  if (const Resample known = loaded.load()) return known;
  // Under OMP_PROC_BIND, OpenMP pins the thread that loads it to one core.
  cpu_set_t cores;
  const bool knows_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
  void* library = load_beside(load_resampler, "libfeedline_soxr.so");
  if (knows_cores) sched_setaffinity(0, sizeof cores, &cores);
  void* function = library != nullptr ? dlsym(library, "feedline_resample") : nullptr;
  if (function == nullptr) {
    throw DataError(fmt::format("the resampler cannot be loaded ({}). Install it with: sudo "
                                "apt-get install libsoxr0",
                                dlerror()))
        .unskippable();
  }
  return loaded = reinterpret_cast<Resample>(function);
}

}  // namespace

Resampler::Resampler(const AudioInfo& sound, int rate)
    : sound_(sound), from_(sound.sample_rate), to_(rate) {
  if (from_ > kMostRatio * to_ || to_ > kMostRatio * from_)
    throw DataError(fmt::format("a rate of {} Hz is too far from {} Hz to resample", from_, to_));
  // A margin begins where samples of both rates fall on one instant.
  const std::int64_t period = from_ / std::gcd(from_, to_);
  margin_ = (kFilterReach * from_ / std::min(from_, to_) / period + 1) * period;
}

std::int64_t Resampler::samples() const {
  return sound_.samples / from_ * to_ + (sound_.samples % from_ * to_ + from_ / 2) / from_;
}

SampleRange Resampler::piece_for(std::int64_t place) const {
  const std::int64_t piece = place / (kPieceSeconds * to_);
  return {std::max<std::int64_t>(piece * kPieceSeconds * from_ - margin_, 0),
          std::min((piece + 1) * kPieceSeconds * from_ + margin_, sound_.samples)};
}

void Resampler::write(SampleRange wanted, const Read& read, float* out, std::size_t stride) const {
  const Resample resample = load_resampler();
  const std::int64_t room = std::min(kPieceSeconds * from_ + 2 * margin_, sound_.samples);
  const std::int64_t result_room = room * to_ / from_ + 2;
  const Scratch inputs(room * sound_.channels * sizeof(float));
  const Scratch result(result_room * sizeof(float));

  SampleRange held;
  for (std::int64_t next = wanted.begin; next < wanted.end;) {
    const SampleRange piece = piece_for(next);
    const std::int64_t kept = std::max<std::int64_t>(held.end - piece.begin, 0);
    for (int channel = 0; kept > 0 && channel < sound_.channels; ++channel) {
      float* const row = inputs.as<float>() + channel * room;
      std::memmove(row, row + (piece.begin - held.begin), kept * sizeof(float));
    }
    read({piece.begin + kept, piece.end}, inputs.as<float>() + kept, room);
    held = piece;

    const std::int64_t piece_length = kPieceSeconds * to_;
    const std::int64_t taken = std::min(wanted.end - next, piece_length - next % piece_length);
    for (int channel = 0; channel < sound_.channels; ++channel) {
      if (const char* error = resample(static_cast<double>(from_), static_cast<double>(to_),
                                       inputs.as<float>() + channel * room, piece.end - piece.begin,
                                       result.as<float>(), result_room)) {
        throw Error(fmt::format("soxr cannot resample from {} to {} Hz: {}", from_, to_, error));
      }
      std::copy_n(result.as<float>() + (next - piece.begin * to_ / from_), taken,
                  out + channel * stride + (next - wanted.begin));
    }
    next += taken;
  }
}

}  // namespace feedline::io
