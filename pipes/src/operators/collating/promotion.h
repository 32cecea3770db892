#pragma once

#include <optional>

#include "feedline/core/tensor.h"

namespace feedline::engine {

/// The type in which tensors of two types are stacked, as `torch.promote_types` gives it. There is
/// none for uint16, uint32 or uint64 with any other type but a float.
std::optional<DType> common_dtype(DType a, DType b);

/// A copy of `tensor` in `dtype`, another type than its own, to which `common_dtype` promotes that.
Tensor promoted(const Tensor& tensor, DType dtype);

}  // namespace feedline::engine
