#pragma once

#include <cstdint>
#include <optional>

namespace feedline::io {

/// How sound files are decoded.
struct AudioOptions {
  /// The rate to resample to. By default, each file keeps its own.
  std::optional<int> sample_rate{};
  /// Whether the channels are averaged into one.
  bool mono = true;
  /// A file of more seconds is a DataError, before it is decoded.
  double max_duration = 7200;
  /// So is one that would give more samples, counted over all channels.
  std::int64_t max_samples = 500'000'000;
};

struct AudioInfo {
  int sample_rate = 0;
  int channels = 0;
  std::int64_t samples = 0;  ///< in each channel

  friend bool operator==(const AudioInfo&, const AudioInfo&) = default;
};

}  // namespace feedline::io
