// The layout of `Makeup::Contents`.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::engine {

/// The first slots are for discrete fields: whole numbers and texts, which say what a sample is.
/// The others are for floats, arrays and long lists, which augmentation may change.
inline constexpr std::size_t kDiscreteSlots = 5;

/// Adds `more` to a slot. Only an empty slot is 0.
inline void blend(std::uint8_t& slot, std::uint8_t more) noexcept {
  if (more != 0) slot = static_cast<std::uint8_t>((slot * 7U + more - 1U) % 255U + 1U);
}

}  // namespace feedline::engine
