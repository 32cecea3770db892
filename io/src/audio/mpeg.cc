// libsndfile reads MP3 through libmpg123 too, but stops at a length that it has only estimated,
// writes to standard error, and lets the processor choose the decoder.

#include <mpg123.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <utility>

#include "audio/mpeg_frames.h"
#include "audio/sound_codec.h"

namespace feedline::io {
namespace {

#ifdef __x86_64__
constexpr const char* kMpegDecoder = "x86-64";  // The one for AVX rounds differently.
#else
constexpr const char* kMpegDecoder = nullptr;
#endif

class MpegCodec final : public SoundCodec {
 public:
  explicit MpegCodec(MediaBytes bytes)
      : bytes_(std::move(bytes)), frames_(checked_mpeg_frames(bytes_.at(0, bytes_.size()))) {
    mpg123_handle* const handle = handle_.get();
    if (handle == nullptr) throw std::bad_alloc();
    check(mpg123_param(handle, MPG123_ADD_FLAGS,
                       MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2, 0));
    check(mpg123_param(handle, MPG123_RESYNC_LIMIT, -1, 0));
    check(mpg123_replace_reader_handle(handle, read_into, move_to, nullptr));
    check(mpg123_open_handle(handle, this));
    long rate = 0;
    int encoding = 0;
    check(mpg123_getformat(handle, &rate, &info_.channels, &encoding));
    if (encoding != MPG123_ENC_FLOAT_32) throw Error("this libmpg123 cannot decode to floats");
    check(mpg123_scan(handle));
    info_.sample_rate = static_cast<int>(rate);
    info_.samples = std::max<std::int64_t>(mpg123_length(handle), 0);
  }

 private:
  std::int64_t next(std::int64_t count, float* out) override {
    const std::size_t each = info_.channels * sizeof(float);
    std::size_t written = 0;
    const int outcome = mpg123_read(handle_.get(), out, count * each, &written);
    if (outcome != MPG123_DONE) check(outcome);
    return static_cast<std::int64_t>(written / each);
  }

  void check(int outcome) const {
    if (outcome == MPG123_OK) return;
    throw damaged_sound("MP3", outcome == MPG123_ERR ? mpg123_strerror(handle_.get())
                                                     : mpg123_plain_strerror(outcome));
  }

  static ssize_t read_into(void* codec, void* out, std::size_t count) {
    auto& self = *static_cast<MpegCodec*>(codec);
    const std::size_t copied = self.frames_.copy(static_cast<char*>(out), count, self.place_);
    self.place_ += static_cast<off_t>(copied);
    return static_cast<ssize_t>(copied);
  }

  static off_t move_to(void* codec, off_t offset, int whence) {
    auto& self = *static_cast<MpegCodec*>(codec);
    const off_t size = std::ssize(self.frames_);
    offset += whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.place_ : size;
    return offset < 0 ? -1 : self.place_ = std::min(offset, size);
  }

  MediaBytes bytes_;
  std::string_view frames_;
  off_t place_ = 0;
  std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)> handle_{
      mpg123_new(kMpegDecoder, nullptr), mpg123_delete};
};

}  // namespace

SoundCodecPtr mpeg_codec(MediaBytes bytes) { return std::make_unique<MpegCodec>(std::move(bytes)); }

}  // namespace feedline::io
