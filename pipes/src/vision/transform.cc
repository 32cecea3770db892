#include "vision/transform.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "vision/lazy_image.h"

namespace feedline::vision {
namespace {

Function::Traits traits_of(std::string name, const std::vector<Step>& steps, int channels) {
  Function::Traits traits{.name = std::move(name), .randomness = Randomness::kNone, .streams = 0};
  std::optional<Size> size;
  for (const Step& step : steps) {
    if (step.random) ++traits.streams;
    if (!step.keeps_size) size = step.size;
    if (step.channels != 0) channels = step.channels;
  }
  if (traits.streams > 0) traits.randomness = Randomness::kNative;
  if (channels != 0 && size) {
    traits.outputs.push_back({.spec = {steps.back().dtype, {channels, size->height, size->width}}});
  }
  return traits;
}

std::string_view file_bytes(const Value& input) {
  if (input.is(Value::Kind::kBytes)) return input.as_bytes().view();
  if (input.is(Value::Kind::kTensor)) {
    const Tensor& tensor = input.as_tensor();
    if (tensor.dtype() == DType::kUInt8 && tensor.ndim() == 1 && tensor.is_contiguous()) {
      return {reinterpret_cast<const char*>(tensor.data<std::uint8_t>()), tensor.size()};
    }
  }
  const bool has_columns = input.is(Value::Kind::kDict) || input.is_sequence();
  throw TypeError(fmt::format("Decode takes the bytes of an image file, but got {}{}",
                              input.type_name(),
                              has_columns ? ". Name the image's field with input_col" : ""));
}

const Tensor& pixels(const Value& input, std::string_view name) {
  const auto refusal = [&](std::string_view found, std::string_view remedy) {
    return TypeError(fmt::format("{} takes a uint8 image of shape (C, H, W), but got {}{}", name,
                                 found, remedy));
  };
  if (input.is(Value::Kind::kBytes)) throw refusal("bytes", ". Put Decode before it");
  if (input.is(Value::Kind::kDict) || input.is_sequence()) {
    throw refusal(input.type_name(), ". Name the image's field with input_col");
  }
  if (!input.is(Value::Kind::kTensor)) throw refusal(input.type_name(), "");

  const Tensor& tensor = input.as_tensor();
  const Shape& shape = tensor.shape();
  if (tensor.dtype() != DType::kUInt8) {
    throw refusal(name_of(tensor.dtype()), ". Normalize converts to float, and comes last");
  }
  const auto unfit = [](std::int64_t side) { return side < 1 || side > kLongestSide; };
  if (shape.size() != 3 || std::ranges::any_of(shape, unfit)) throw refusal(to_string(shape), "");
  if (shape[0] > 4 && (shape[2] == 1 || shape[2] == 3 || shape[2] == 4)) {
    throw refusal(to_string(shape), ", which looks like (H, W, C). Move the channels first");
  }
  return tensor;
}

}  // namespace

Transform::Transform(std::string name, std::vector<Step> steps,
                     std::optional<io::ImageOptions> decode)
    : Function(traits_of(std::move(name), steps, decode ? static_cast<int>(decode->mode) : 0)),
      steps_(std::move(steps)),
      decode_(std::move(decode)) {}

Edits Transform::draw(Size size, const Call& call) const {
  Edits edits(size);
  std::uint32_t stream = 0;
  for (const Step& step : steps_) {
    Rng rng(step.random ? call.key(stream++) : 0);
    step.draw(edits, rng);
  }
  return edits;
}

Value Transform::apply(Value input, Call& call) const {
  LazyImage image =
      decode_ ? LazyImage(file_bytes(input), *decode_) : LazyImage(pixels(input, traits().name));
  const Edits edits = draw({image.height(), image.width()}, call);
  for (const Operation& operation : edits.operations()) image.apply(operation);
  Tensor result = call.output(image.spec());
  image.render(result);
  return result;
}

FunctionPtr Transform::fuse(const Function& next) const {
  const auto* other = dynamic_cast<const Transform*>(&next);
  if (other == nullptr || other->decode_ || !gives_bytes()) return nullptr;
  std::vector<Step> both = steps_;
  both.insert(both.end(), other->steps_.begin(), other->steps_.end());
  return std::make_shared<Transform>(traits().name + "+" + next.traits().name, std::move(both),
                                     decode_);
}

void require(bool holds, std::string_view name, std::string_view problem) {
  if (!holds) throw std::invalid_argument(fmt::format("{}: {}", name, problem));
}

void require_size(Size size, std::string_view name) {
  for (const int side : {size.height, size.width}) {
    require(side >= 1 && side <= kLongestSide, name,
            fmt::format("a size must be from 1 to {}, but got {}", kLongestSide, side));
  }
}

}  // namespace feedline::vision
