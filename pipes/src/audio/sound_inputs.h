#pragma once

#include <cstddef>
#include <string_view>

#include "feedline/core/value.h"

/// Finds the sound in what a transform is given, and says what is wrong if there is none.
namespace feedline::audio {

/// `input` as a contiguous float32 tensor. Throws TypeError, naming the transform, also for what
/// `is_sound` and has its channels last.
Tensor samples_of(const Value& input, std::string_view name, bool is_sound);

/// Throws TypeError, naming the transform, for fewer dimensions than it works on.
void require_samples(const Shape& shape, std::string_view name, std::size_t least_ndim);

}  // namespace feedline::audio
