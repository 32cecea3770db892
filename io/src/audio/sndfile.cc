#include <fmt/core.h>
#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <utility>
#include <vector>

#include "audio/sndfile_library.h"
#include "audio/sound_codec.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::io {
namespace {

class SndfileCodec final : public SoundCodec {
 public:
  SndfileCodec(MediaBytes bytes, std::string_view format, double max_seconds)
      : bytes_(std::move(bytes)), format_(format) {
    open();
    info_ = {header_.samplerate, header_.channels, header_.frames};
    if (header_.frames != SF_COUNT_MAX) return;
    info_.samples = count_samples(max_seconds * info_.sample_rate);
    open();
  }

  void require_end() override {
    const bool is_flac = (header_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
    if (!is_flac || info_.samples == 0 || header_.frames == SF_COUNT_MAX) return;
    std::vector<float> last(info_.channels);
    const bool found = library_.seek(file_.get(), info_.samples - 1, SEEK_SET) >= 0 &&
                       library_.read(file_.get(), last.data(), 1) == 1;
    if (failure_) std::rethrow_exception(failure_);
    if (!found)
      throw cut_sound(format_, fmt::format("it lacks the last of {} samples", info_.samples));
    open();
  }

 private:
  void open() {
    SF_VIRTUAL_IO calls{size_of, move_to, read_into, nullptr, place_of};
    file_.reset();
    place_ = 0;
    header_ = {};
    file_.reset(library_.open(&calls, SFM_READ, &header_, this));
    if (failure_) std::rethrow_exception(failure_);
    // The library keeps its reason in a global variable, which other threads overwrite.
    if (!file_ || header_.frames < 0)
      throw damaged_sound(format_, "its header is invalid, or names an encoding that is not read");
  }

  /// Stops once there are more than `most`.
  std::int64_t count_samples(double most) {
    constexpr std::int64_t kAtOnce = 4096;
    std::vector<float> unwanted(kAtOnce * info_.channels);
    std::int64_t samples = 0;
    for (std::int64_t found = kAtOnce; found == kAtOnce && static_cast<double>(samples) <= most;) {
      check_interrupt();
      samples += found = next(kAtOnce, unwanted.data());
    }
    return samples;
  }

  std::int64_t next(std::int64_t count, float* out) override {
    const sf_count_t found = library_.read(file_.get(), out, count);
    check();
    return found;
  }

  bool seek(std::int64_t sample) override {
    // The other encodings carry a state from each sample to the next.
    constexpr std::array kExact{SF_FORMAT_PCM_S8, SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16,
                                SF_FORMAT_PCM_24, SF_FORMAT_PCM_32, SF_FORMAT_FLOAT,
                                SF_FORMAT_DOUBLE, SF_FORMAT_ULAW,   SF_FORMAT_ALAW};
    if (std::ranges::count(kExact, header_.format & SF_FORMAT_SUBMASK) == 0) return false;
    const bool arrived = library_.seek(file_.get(), sample, SEEK_SET) == sample;
    if (failure_) std::rethrow_exception(failure_);
    if (!arrived || library_.error(file_.get()) != 0)
      throw damaged_sound(format_, fmt::format("sample {} cannot be found", sample));
    return true;
  }

  void check() const {
    if (failure_) std::rethrow_exception(failure_);
    if (const int error = library_.error(file_.get()); error != 0) {
      throw damaged_sound(format_,
                          fmt::format("libsndfile says \"{}\"", library_.error_text(error)));
    }
  }

  static SndfileCodec& self(void* codec) { return *static_cast<SndfileCodec*>(codec); }
  static sf_count_t place_of(void* codec) { return self(codec).place_; }
  static sf_count_t size_of(void* codec) {
    return static_cast<sf_count_t>(self(codec).bytes_.size());
  }

  static sf_count_t move_to(sf_count_t offset, int whence, void* codec) {
    sf_count_t place = whence == SEEK_SET   ? 0
                       : whence == SEEK_CUR ? place_of(codec)
                                            : size_of(codec);
    if (__builtin_add_overflow(place, offset, &place) || place < 0) return -1;
    return self(codec).place_ = place;
  }

  /// No exception may pass through the library.
  static sf_count_t read_into(void* out, sf_count_t count, void* codec) noexcept {
    try {
      return self(codec).failure_ ? 0 : self(codec).copy(static_cast<std::byte*>(out), count);
    } catch (...) {
      self(codec).failure_ = std::current_exception();
      return 0;
    }
  }

  sf_count_t copy(std::byte* out, sf_count_t count) {
    const auto wanted = static_cast<std::size_t>(std::max<sf_count_t>(count, 0));
    const auto found = static_cast<sf_count_t>(bytes_.read(place_, {out, wanted}));
    place_ += found;
    return found;
  }

  const SndfileLibrary& library_ = sndfile_library();
  MediaBytes bytes_;
  std::string_view format_;
  sf_count_t place_ = 0;
  std::exception_ptr failure_;
  SF_INFO header_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, library_.close};
};

}  // namespace

SoundCodecPtr sndfile_codec(MediaBytes bytes, std::string_view format, double max_seconds) {
  return std::make_unique<SndfileCodec>(std::move(bytes), format, max_seconds);
}

}  // namespace feedline::io
