#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "feedline/core/tensor.h"

namespace feedline::engine {

/// Whether it is bool or an integer type.
constexpr bool is_whole(DType dtype) noexcept { return dtype <= DType::kInt64; }

/// Fills `out` with the whole numbers of type `dtype` at `in`, which need not be aligned.
void widen(DType dtype, const std::byte* in, std::span<std::int64_t> out);

/// Fills `out` with the elements from `first` on of a contiguous tensor of whole numbers.
void widen(const Tensor& tensor, std::size_t first, std::span<std::int64_t> out);

}  // namespace feedline::engine
