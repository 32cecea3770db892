#pragma once

#include "libav.h"
#include "media/picture.h"

namespace feedline::io::media {

/// Describes a stream's frames. Those of a rare layout are converted first.
class Pictures {
 public:
  explicit Pictures(const AVStream& stream);

  /// The result lasts as long as `frame`, and until the next call. Throws DataError.
  Picture of(const AVFrame& frame);

  void free_memory() noexcept;

 private:
  const AVFrame& in_planes(const AVFrame& frame);

  int orientation_;
  Owned<SwsContext> scaler_;
  Owned<AVFrame> converted_;
};

}  // namespace feedline::io::media
