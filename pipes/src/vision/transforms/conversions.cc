// The transforms that change how pixels are represented.

#include <algorithm>
#include <cmath>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/kernels/floats.h"
#include "vision/seek_points.h"
#include "vision/transform.h"

namespace feedline::vision {

FunctionPtr decode(const DecodeOptions& options) {
  require(options.max_pixels > 0, "Decode", "max_pixels must be positive");
  require(options.seek_cache_bytes >= 0, "Decode", "seek_cache_bytes must not be negative");
  io::ImageOptions reading{options.mode, options.apply_exif_orientation, options.max_pixels,
                           seek_cache_of(options.seek_cache_bytes)};
  return std::make_shared<Transform>("Decode", std::vector<Step>(), std::move(reading));
}

FunctionPtr normalize(const std::vector<double>& mean, const std::vector<double>& std,
                      NormalizeOptions options) {
  constexpr const char* kName = "Normalize";
  require(is_float(options.dtype), kName, "dtype must be float32, float16 or bfloat16");
  require(!mean.empty() && !std.empty(), kName, "mean and std must not be empty");
  require(mean.size() == std.size() || mean.size() == 1 || std.size() == 1, kName,
          "mean and std must each have one value, or one for every channel");
  std::vector<Affine> affines;
  for (std::size_t c = 0; c < std::max(mean.size(), std.size()); ++c) {
    const double deviation = std[c % std.size()];
    const Affine affine{.scale = static_cast<float>(1 / (255 * deviation)),
                        .bias = static_cast<float>(-mean[c % mean.size()] / deviation)};
    require(std::isfinite(affine.scale) && std::isfinite(affine.bias) && affine.scale != 0, kName,
            "mean and std must be finite, and std must not be zero");
    affines.push_back(affine);
  }
  return transform(kName, {.draw = adding(Normalize{affines, options}),
                           .keeps_size = true,
                           .channels = affines.size() > 1 ? static_cast<int>(affines.size()) : 0,
                           .floats = options});
}

}  // namespace feedline::vision
