#include "vision/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "vision/operations.h"

namespace feedline::vision {

void require(bool holds, std::string_view name, std::string_view problem) {
  if (!holds) throw std::invalid_argument(fmt::format("{}: {}", name, problem));
}

void require_within(std::int64_t value, std::int64_t least, std::int64_t most,
                    std::string_view name, std::string_view argument) {
  require(value >= least && value <= most, name,
          fmt::format("{} must be from {} to {}, but got {}", argument, least, most, value));
}

void require_size(Size size, std::string_view name) {
  for (const int side : {size.height, size.width})
    require_within(side, 1, kLongestSide, name, "a size");
}

void require_probability(double p, std::string_view name) {
  require(p >= 0 && p <= 1, name, "p must be from 0 to 1");
}

void require_range(Range range, Range limits, std::string_view name, std::string_view argument) {
  const auto [low, high] = range;
  require(std::isfinite(high - low) && limits[0] <= low && low <= high && high <= limits[1], name,
          fmt::format("{} must be (min, max), with {}min <= max{}, but got ({}, {})", argument,
                      std::isfinite(limits[0]) ? fmt::format("{} <= ", limits[0]) : "",
                      std::isfinite(limits[1]) ? fmt::format(" <= {}", limits[1]) : "", low, high));
}

void require_fill(const Fill& fill, std::string_view name) {
  const auto is_level = [](int value) { return value >= 0 && value <= 255; };
  require(!fill.image.empty() && std::ranges::all_of(fill.image, is_level), name,
          "fill must be from 0 to 255");
}

void require_warping(Interpolation interpolation, const Fill& fill, std::string_view name) {
  require(interpolation == Interpolation::kNearest || interpolation == Interpolation::kBilinear ||
              interpolation == Interpolation::kBicubic,
          name, "interpolation must be nearest, bilinear or bicubic");
  require_fill(fill, name);
}

}  // namespace feedline::vision
