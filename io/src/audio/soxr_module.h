#pragma once

#include <cstddef>

/// Resamples one channel, and fills the rest of `out` with zeros. Returns null, or what went wrong.
/// It lives in a module of its own: see io/soxr/CMakeLists.txt.
extern "C" const char* feedline_resample(double from_rate, double to_rate, const float* in,
                                         std::size_t in_size, float* out, std::size_t out_size);
