#pragma once

#include <cstddef>
#include <cstdint>

#include "vision/kernels/planes.h"
#include "vision/kernels/taps.h"

/// The two passes of a resize, across and then down, each rounding to bytes as Pillow's do. They
/// give the same bits on every processor. Rows follow each other without gaps, and the memory after
/// the last must be readable for `kSlack` bytes.
namespace feedline::vision {

/// Turns `rows` rows of `taps.span` bytes into rows of `taps.count()`. May write to the slack.
void resample_across(const Taps& taps, const std::uint8_t* in, std::size_t rows, std::uint8_t* out);

/// Turns `taps.span` rows of `width` bytes into `taps.count()` rows.
void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, std::uint8_t* out);
void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine,
                   float* out);

}  // namespace feedline::vision
