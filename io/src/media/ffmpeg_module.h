#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "feedline/io/audio_options.h"
#include "media/container.h"
#include "media/media_bytes.h"
#include "media/picture.h"

/// What the one library that links to FFmpeg offers. It reads and decodes packets, and leaves the
/// choice of them to this folder. Everything throws DataError.
namespace feedline::io::media {

inline constexpr std::int64_t kNoTime = std::numeric_limits<std::int64_t>::min();

enum class Codec : std::uint8_t {
  kH264,
  kHevc,
  kVp8,
  kVp9,
  kAv1,
  kMpeg4,
  kIntra,  ///< any whose frames all stand alone
  kOther,
};

/// Times count ticks.
struct Packet {
  std::int64_t time = kNoTime;  ///< when it is shown
  std::int64_t decode_time = kNoTime;
  std::int64_t duration = 0;
  std::int64_t position = 0;  ///< in the file
  bool key = false;
  bool hidden = false;                   ///< an edit list leaves it out
  std::span<const std::uint8_t> data{};  ///< valid until the next read
};

/// A frame that leaves the decoder.
struct Decoded {
  std::int64_t tag;  ///< of its packet
  bool damaged;
  std::function<Picture()> picture;  ///< valid during the call that it is shown to
};

/// A file's main video stream. For one thread at a time.
class VideoTrack {
 public:
  /// As the file states them. Those that it does not are 0.
  struct Facts {
    Codec codec = Codec::kOther;
    double tick = 0;  ///< in seconds, as is the duration
    double duration = 0;
    double rate = 0;
    int height = 0;
    int width = 0;
    std::span<const std::uint8_t> setup{};  ///< the codec's configuration record
  };

  virtual ~VideoTrack() = default;

  virtual const Facts& facts() const = 0;

  /// The packets that the file lists, without their data. An MP4's have only a `decode_time`, and
  /// Matroska's are key frames.
  virtual std::size_t listed() const = 0;
  virtual Packet listed(std::size_t index) const = 0;

  /// Goes to a key frame near `time`, usually the last one that is not after it.
  virtual void seek(std::int64_t time) = 0;

  /// The next packet in the order of decoding. Without `data`, a Container::kTable is not read.
  virtual std::optional<Packet> read(bool data) = 0;

  /// Starts afresh. FFmpeg allocates no frame of far more than `max_pixels`.
  virtual void start_decoder(std::int64_t max_pixels) = 0;
  virtual void free_decoder() noexcept = 0;

  /// Decodes the packet that was read last, and shows the frames that are ready to `take`. Returns
  /// false if the decoder found fault with the packet.
  using Sink = std::function<void(const Decoded&)>;
  virtual bool decode(std::int64_t tag, const Sink& take) = 0;

  /// Shows the remaining frames. The next packet must be a key frame.
  virtual bool drain(const Sink& take) = 0;
};

/// A file's main sound stream, from its start. The encoder's priming and whatever an edit list
/// leaves out are no part of it. For one thread at a time.
class SoundTrack {
 public:
  virtual ~SoundTrack() = default;

  /// The next samples, with the channels interleaved, which are valid until the next call. Empty at
  /// the end, but never the first time.
  virtual std::span<const float> read() = 0;

  /// What has been read so far.
  virtual const AudioInfo& found() const = 0;

  /// The whole length, once a few packets and the file's table tell it. Only AAC in MP4 has one.
  virtual std::optional<std::int64_t> listed_samples() const = 0;
};

struct FfmpegModule {
  /// `bytes` must outlive the track.
  std::unique_ptr<VideoTrack> (*open_video)(MediaBytes& bytes, Container container);
  std::unique_ptr<SoundTrack> (*open_sound)(MediaBytes& bytes, Container container);
};

/// Loads the module on first use, for good. Throws a DataError that cannot be skipped.
const FfmpegModule& ffmpeg_module();

}  // namespace feedline::io::media
