#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "media/ffmpeg_module.h"
#include "media/frame_times.h"

namespace feedline::io::media {

/// Decodes a video from its start, for a file whose packets do not tell which frame is which.
/// Methods throw DataError.
class FullDecoder final : public FrameTimes {
 public:
  /// Decodes all frames, to count them. `bytes` must outlive this object.
  FullDecoder(MediaBytes& bytes, Container container, const VideoLimits& limits);

  std::int64_t frames() override { return std::ssize(times_); }
  bool has(std::int64_t frame) override { return frame < frames(); }
  double time_of(std::int64_t frame) override { return times_[frame]; }
  double end() override { return end_; }

  // As a Timeline's. All frames are known, and their numbers find them.
  FullDecoder& excerpt(double /*seconds*/) { return *this; }
  static std::int64_t locate(std::int64_t frame) { return frame; }

  /// `numbers` must rise.
  void decode(std::span<const std::int64_t> numbers, const PictureSink& take) const;

  std::size_t footprint() const { return times_.capacity() * sizeof(double); }

 private:
  /// Shows each frame and its packet's time to `take`, while that returns true.
  using Visitor = std::function<bool(const Decoded& frame, std::int64_t time)>;
  void visit(VideoTrack& track, const Visitor& take) const;

  MediaBytes& bytes_;
  Container container_;
  VideoLimits limits_;
  std::vector<double> times_;
  double end_ = 0;
};

}  // namespace feedline::io::media
