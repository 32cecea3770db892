#pragma once

#include <cstddef>
#include <span>

#include "feedline/core/dtype.h"
#include "vision/kernels/planes.h"

/// Kernels whose results are float32, float16 or bfloat16. They compute in float32, and round to
/// the nearest value, a tie to the even one.
namespace feedline::vision {

inline bool is_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

/// Maps each channel of `in`, which needs `kSlack`, by its affine, or all by the only one.
void normalize_planes(Planes in, std::span<const Affine> affines, DType dtype, bool channels_last,
                      std::byte* out);

/// Writes `own * share + other * (1 - share)` for `count` elements.
void mix_elements(const std::byte* own, const std::byte* other, std::size_t count, DType dtype,
                  double share, std::byte* out);

}  // namespace feedline::vision
