#include "audio/sound_inputs.h"

#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"
#include "operators/collating/promotion.h"
#include "vision/inputs.h"

namespace feedline::audio {
Tensor samples_of(const Value& input, std::string_view name, bool is_sound) {
  using Kind = Value::Kind;
  const auto refusal = [&](std::string_view found, std::string_view remedy) {
    return TypeError(fmt::format("{} takes a tensor of floats, but got {}{}", name, found, remedy));
  };
  if (vision::plain_path(input).is(Kind::kStr) || vision::is_file(input))
    throw refusal("a file", ". Put Decode before it");
  const Value value = unpacked(input);
  if (value.is(Kind::kDict) || value.is_sequence())
    throw refusal(input.type_name(), ". Name the sound's field with input_col");
  if (!value.is(Kind::kTensor)) throw refusal(input.type_name(), "");

  Tensor tensor = value.as_tensor().contiguous();
  const Shape& shape = tensor.shape();
  if (is_sound && shape.size() == 2 && shape[0] >= 1024 && shape[1] >= 1 && shape[1] <= 8)
    throw refusal(to_string(shape), ", which looks like (samples, channels). Transpose it");
  switch (tensor.dtype()) {
    case DType::kFloat32:
      return tensor;
    case DType::kFloat16:
    case DType::kBFloat16:
      return engine::promoted(tensor, DType::kFloat32);
    case DType::kFloat64: {
      Tensor narrow = Tensor::empty(DType::kFloat32, shape);
      std::ranges::transform(tensor.values<double>(), narrow.data<float>(),
                             [](double sample) { return static_cast<float>(sample); });
      return narrow;
    }
    default:
      throw refusal(name_of(tensor.dtype()), ". Scale the samples to lie between -1 and 1");
  }
}

void require_samples(const Shape& shape, std::string_view name, std::size_t least_ndim) {
  if (shape.size() >= least_ndim) return;
  throw TypeError(fmt::format("{} takes the shape (..., {}), but got {}", name,
                              least_ndim == 1 ? "samples" : "bands, frames", to_string(shape)));
}

}  // namespace feedline::audio
