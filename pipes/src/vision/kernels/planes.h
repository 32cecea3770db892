#pragma once

#include <cstddef>
#include <cstdint>

#include "feedline/pipes/vision.h"

/// Kernels are free functions that give the same bits on every processor.
namespace feedline::vision {

/// How many bytes past the end of its pixels a kernel may touch, where its header says so.
inline constexpr std::size_t kSlack = 64;

inline std::size_t area(Size size) { return static_cast<std::size_t>(size.height) * size.width; }

/// A view of an image whose rows and channels follow each other without gaps.
struct Planes {
  std::uint8_t* plane(int channel) const { return data + channel * area(size); }

  /// Images of 2 and of 4 channels end with alpha, which changes of colour leave alone.
  int colors() const { return channels == 2 || channels == 4 ? channels - 1 : channels; }

  std::uint8_t* data;
  int channels;
  Size size;
};

/// Maps a byte x to `x * scale + bias`.
struct Affine {
  float scale = 1;
  float bias = 0;
};

}  // namespace feedline::vision
