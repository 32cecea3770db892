#pragma once

#include <algorithm>
#include <optional>

#include "feedline/core/tensor.h"

/// Images of shape (..., C, H, W) whose memory is in the order (..., H, W, C).
namespace feedline {

/// A view of the contiguous `stored`, of shape (..., H, W, C), as (..., C, H, W).
inline Tensor as_channels_last(const Tensor& stored) {
  Shape shape = stored.shape();
  Shape strides = stored.strides();
  for (Shape* axes : {&shape, &strides}) std::rotate(axes->end() - 3, axes->end() - 1, axes->end());
  return {stored.storage(), stored.dtype(), std::move(shape), std::move(strides)};
}

/// The reverse: the memory of `images` as a contiguous tensor, if they have this layout.
inline std::optional<Tensor> stored_channels_last(const Tensor& images) {
  if (images.is_contiguous() || images.ndim() < 3) return std::nullopt;
  Shape shape = images.shape();
  Shape strides = images.strides();
  for (Shape* axes : {&shape, &strides}) std::rotate(axes->end() - 3, axes->end() - 2, axes->end());
  Tensor stored(images.storage(), images.dtype(), std::move(shape), std::move(strides));
  return stored.is_contiguous() ? std::optional(std::move(stored)) : std::nullopt;
}

/// The same, but only for the engine's own tensors, which have this layout because it was asked
/// for. A user's transposed array has it by chance, and is collated into a contiguous batch.
inline std::optional<Tensor> chosen_channels_last(const Tensor& images) {
  return images.framework() == Framework::kEngine ? stored_channels_last(images) : std::nullopt;
}

}  // namespace feedline
