// How items are hashed, beyond what trail.h says.
#pragma once

#include <cstddef>
#include <cstdint>

#include "feedline/core/value.h"

namespace feedline::engine {

/// The first slots are for discrete fields: whole numbers and texts, which say what a sample is.
/// The others are for floats, arrays and long lists, which augmentation may change.
inline constexpr std::size_t kDiscreteSlots = 5;

/// Adds `more` to a slot. Only an empty slot is 0.
inline void blend(std::uint8_t& slot, std::uint8_t more) noexcept {
  if (more != 0) slot = static_cast<std::uint8_t>((slot * 7U + more - 1U) % 255U + 1U);
}

/// `sketch_of`, which also asks objects for their likeness.
std::uint64_t likeness_of(const Value& item);

}  // namespace feedline::engine
