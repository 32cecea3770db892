#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "vision/kernels/planes.h"

/// Changes of colour, in place and with Pillow's rounding. They need no slack. Those that take
/// `rgb` need three channels or more, and leave the others alone.
namespace feedline::vision {

/// The new value for each value of a byte.
using Table = std::array<std::uint8_t, 256>;

void look_up(const Table& table, std::uint8_t* values, std::size_t count);

/// Moves each pixel away from its grey by `factor`, so 0 gives the grey.
void saturate(Planes rgb, float factor);

/// Adds `steps` to each hue, of which a turn has 256.
void shift_hue(Planes rgb, int steps);

/// The sum of the pixels' greys. It changes nothing.
std::uint64_t sum_of_grays(Planes rgb);

}  // namespace feedline::vision
