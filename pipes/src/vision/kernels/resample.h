#pragma once

#include <cstddef>
#include <cstdint>

#include "vision/kernels/planes.h"
#include "vision/kernels/taps.h"

/// The two passes of a resize, across and then down, each rounding to bytes as Pillow's do. They
/// give the same bits on every processor. The memory after the last row must be readable for
/// `kSlack` bytes.
namespace feedline::vision {

/// The same rows of several planes, which may be a region of a larger image.
struct Rows {
  const std::uint8_t* at(int plane, int row) const {
    return first + plane * plane_step + row * row_step;
  }

  const std::uint8_t* first;
  int planes;
  int count;  ///< in each plane
  std::size_t plane_step;
  std::size_t row_step;
};

/// Turns rows of `taps.span` bytes into rows of `taps.count()`. May write to the slack.
void resample_across(const Taps& taps, Rows in, std::uint8_t* out);

/// Turns `taps.span` rows of `width` bytes into `taps.count()` rows.
void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, std::uint8_t* out);
void resample_down(const Taps& taps, const std::uint8_t* in, std::size_t width, Affine affine,
                   float* out);

}  // namespace feedline::vision
