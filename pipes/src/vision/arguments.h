#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "feedline/pipes/vision.h"

/// Checks of arguments. Each throws `std::invalid_argument`, naming the transform.
namespace feedline::vision {

void require(bool holds, std::string_view name, std::string_view problem);

void require_within(std::int64_t value, std::int64_t least, std::int64_t most,
                    std::string_view name, std::string_view argument);

/// Both sides must be from 1 to `kLongestSide`.
void require_size(Size size, std::string_view name);

void require_probability(double p, std::string_view name);

/// `range` must be finite, in order, and within `limits`, which may be infinite.
void require_range(Range range, Range limits, std::string_view name, std::string_view argument);

void require_fill(const Fill& fill, std::string_view name);

/// The filter must be one that a Warp has.
void require_warping(Interpolation interpolation, const Fill& fill, std::string_view name);

inline constexpr double kEndless = std::numeric_limits<double>::infinity();

}  // namespace feedline::vision
