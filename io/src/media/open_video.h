#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "feedline/io/internal/video.h"
#include "media/clip_plan.h"
#include "media/ffmpeg_module.h"
#include "media/full_decoder.h"
#include "media/packet_reader.h"
#include "media/timeline.h"

namespace feedline::io::media {

/// A video, and what has been learnt about where its frames lie. What it gives never depends on
/// earlier calls. For one thread at a time. Use it again only if it `is_worth_keeping`, and has
/// thrown nothing.
class OpenVideo {
 public:
  OpenVideo(const VideoSource& source, const VideoLimits& limits);
  OpenVideo(const OpenVideo&) = delete;
  OpenVideo& operator=(const OpenVideo&) = delete;
  ~OpenVideo() = default;

  void read_clip(int frames, const ClipOptions& options, Rng rng, const FrameSink& take);
  VideoInfo info();

  /// Whether opening it again would cost much, next to a clip.
  bool is_worth_keeping() const { return !is_spoiled_ && (full_ || is_long()); }

  /// Closes the file and frees the decoder until the next call. Returns roughly the bytes left.
  std::size_t rest() noexcept;

 private:
  bool is_long() const;

  /// Calls `use` with the timeline or, if that proves untimed, with a full decoder.
  template <class Use>
  auto with_frames(const Use& use);

  /// A random clip from a file that would have to be read in full to count its frames.
  bool read_at_random_time(int frames, const ClipOptions& options, Rng rng, const FrameSink& take);

  /// A long video is divided by time, which needs no count of its frames. These give false or
  /// nothing if the video is short, or the clip does not fit.
  template <class Frames>
  bool show_center(Frames& video, int frames, const ClipOptions& options, const FrameSink& take);
  template <class Frames>
  bool show_spread(Frames& video, int frames, const FrameSink& take);
  template <class Frames>
  std::optional<double> last_start_time(Frames& video, int frames,
                                        const ClipOptions& options) const;

  template <class Frames>
  void show(Frames& video, const FrameNumbers& clip, const FrameSink& take);
  void decode(Timeline& video, std::span<const Located> wanted, const PictureSink& take);
  static void decode(FullDecoder& video, const FrameNumbers& wanted, const PictureSink& take);

  VideoLimits limits_;
  MediaBytes bytes_;
  Container container_;
  std::unique_ptr<VideoTrack> track_;
  std::optional<PacketReader> packets_;
  // One of these is set.
  std::optional<Timeline> timeline_;
  std::optional<FullDecoder> full_;

  bool is_spoiled_ = false;  ///< the timeline was left half way
};

}  // namespace feedline::io::media
