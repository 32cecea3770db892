#include "feedline/io/internal/video.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "feedline/core/internal/fork.h"
#include "media/open_video.h"

namespace feedline::io {
namespace media {
namespace {

/// The long videos that were used last, so that their tables are not read again for each clip. A
/// thread takes a video out for as long as it uses it.
class KeptVideos {
 public:
  static KeptVideos& shared() {
    // Never destroyed, as threads may still read while the process exits.
    static auto* const instance = new KeptVideos;
    return *instance;
  }

  std::unique_ptr<OpenVideo> take(const FileInfo& file, const VideoLimits& limits) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(kept_, [&](const Kept& each) {
      return each.file.size == file.size && each.file.path == file.path &&
             each.file.version == file.version && each.limits == limits;
    });
    if (found == kept_.end()) return nullptr;
    std::unique_ptr<OpenVideo> video = std::move(found->video);
    bytes_ -= found->bytes;
    kept_.erase(found);
    return video;
  }

  void keep(const FileInfo& file, const VideoLimits& limits, std::unique_ptr<OpenVideo> video) {
    const std::size_t bytes = video->rest();
    if (bytes > kMostBytes) return;
    std::list<Kept> evicted;  // freed after the lock
    const std::lock_guard lock(mutex_);
    kept_.push_front({file, limits, std::move(video), bytes});
    for (bytes_ += bytes; bytes_ > kMostBytes; bytes_ -= evicted.front().bytes) {
      evicted.splice(evicted.begin(), kept_, std::prev(kept_.end()));
    }
  }

 private:
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20U;

  struct Kept {
    FileInfo file;
    VideoLimits limits;
    std::unique_ptr<OpenVideo> video;
    std::size_t bytes;
  };

  ForkSafeMutex mutex_;
  std::list<Kept> kept_;  ///< the latest is first
  std::size_t bytes_ = 0;
};

void use_video(const VideoSource& source, const VideoLimits& limits,
               const std::function<void(OpenVideo&)>& use) {
  // Without a version, nothing would show that the file has changed.
  const auto* file = std::get_if<FileInfo>(&source);
  const bool may_keep = file != nullptr && !file->version.empty();
  std::unique_ptr<OpenVideo> video = may_keep ? KeptVideos::shared().take(*file, limits) : nullptr;
  if (!video) video = std::make_unique<OpenVideo>(source, limits);
  use(*video);
  if (may_keep && video->is_worth_keeping()) {
    KeptVideos::shared().keep(*file, limits, std::move(video));
  }
}

}  // namespace
}  // namespace media

void read_clip(const VideoSource& source, int frames, const ClipOptions& options, Rng rng,
               const FrameSink& take) {
  media::use_video(source, options.limits,
                   [&](media::OpenVideo& video) { video.read_clip(frames, options, rng, take); });
}

VideoInfo video_info(const VideoSource& source, const VideoLimits& limits) {
  VideoInfo info;
  media::use_video(source, limits, [&](media::OpenVideo& video) { info = video.info(); });
  return info;
}

void require_ffmpeg() { media::ffmpeg_module(); }

}  // namespace feedline::io
