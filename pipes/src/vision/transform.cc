#include "vision/transform.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "feedline/pipes/internal/channels_last.h"
#include "vision/arguments.h"
#include "vision/deep_image.h"
#include "vision/erasing.h"
#include "vision/inputs.h"
#include "vision/lazy_image.h"
#include "vision/masks.h"

namespace feedline::vision {
namespace {

Function::Traits traits_of(std::string name, const std::vector<Step>& steps,
                           const Decoding& decoding) {
  const auto* image = std::get_if<io::ImageOptions>(&decoding);
  const auto* clip = std::get_if<ClipDecoding>(&decoding);
  auto streams = static_cast<std::uint32_t>(std::ranges::count(steps, true, &Step::random));
  if (clip != nullptr && clip->is_random()) ++streams;
  Function::Traits traits{.name = std::move(name),
                          .randomness = streams > 0 ? Randomness::kNative : Randomness::kNone,
                          .streams = streams,
                          .fetches = clip != nullptr};
  int channels = clip != nullptr ? 3 : 0;
  if (image != nullptr) channels = static_cast<int>(image->mode);
  const Step whole = in_turn(steps);
  if (whole.channels != 0) channels = whole.channels;
  if (channels > 0 && whole.size) {
    const NormalizeOptions stored = whole.floats.value_or(NormalizeOptions{DType::kUInt8});
    const TensorSpec spec = stored_spec(stored, channels, *whole.size);
    traits.outputs.push_back({.spec = clip != nullptr ? clip_spec(spec, clip->frames) : spec});
  }
  return traits;
}

/// A copy of a normalised image or clip, in its own layout, after edits that only erase.
Tensor erased_copy(const Tensor& image, const Edits& edits) {
  const std::optional<Tensor> stored = stored_channels_last(image);
  const Tensor source = stored.value_or(image);
  Tensor copy = Tensor::empty(source.dtype(), source.shape());
  source.copy_to(copy.storage().data());
  if (stored) copy = as_channels_last(copy);
  const bool is_clip = copy.ndim() == 4;
  for (std::int64_t frame = 0; frame < (is_clip ? copy.shape()[0] : 1); ++frame) {
    for (const Operation& erase : edits.operations()) {
      erase_region(std::get<Erase>(erase), is_clip ? frame_of(copy, frame) : copy);
    }
  }
  return copy;
}

}  // namespace

Step in_turn(std::vector<Step> steps) {
  Step whole{.draw = {}, .keeps_size = true, .takes_floats = true};
  for (const Step& step : steps) {
    whole.random |= step.random;
    whole.moves |= step.moves;
    whole.keeps_size &= step.keeps_size;
    whole.takes_floats &= step.takes_floats;
    if (!step.keeps_size) whole.size = step.size;
    if (step.channels != 0) whole.channels = step.channels;
    if (step.floats) whole.floats = step.floats;
  }
  whole.draw = [steps = std::move(steps)](Edits& edits, Rng& rng) {
    for (const Step& step : steps) step.draw(edits, rng);
  };
  return whole;
}

FunctionPtr sometimes(std::string name, double p, Step step) {
  require_probability(p, name);
  step.draw = [p, draw = std::move(step.draw)](Edits& edits, Rng& rng) {
    if (rng.uniform() < p) draw(edits, rng);
  };
  step.random = step.keeps_size = true;
  return transform(std::move(name), std::move(step));
}

Transform::Transform(std::string name, std::vector<Step> steps, Decoding decoding)
    : Function(traits_of(std::move(name), steps, decoding)),
      steps_(std::move(steps)),
      whole_(in_turn(steps_)),
      decoding_(std::move(decoding)) {}

Edits Transform::draw(Size size, const Call& call, Request& request) const {
  Edits edits(size, std::move(request.boxes));
  std::uint32_t stream = request.first_stream;
  for (const Step& step : steps_) {
    Rng rng(step.random ? call.key(stream++) : 0);
    step.draw(edits, rng);
  }
  return edits;
}

Transform::Result Transform::run_on_video(const Value& video, const ClipDecoding& decoding,
                                          const Call& call, Request request) const {
  const Rng start(decoding.is_random() ? call.key(request.first_stream++) : 0);
  std::optional<Edits> edits;
  const auto draw_for = [&](Size size) -> const Edits& {
    return edits.emplace(draw(size, call, request));
  };
  Value clip = decoded_clip(video, decoding, start, draw_for, call, request.column);
  return {std::move(clip), std::move(*edits)};
}

Transform::Result Transform::run(const Value& input, const Call& call, Request request) const {
  if (const auto* clip = std::get_if<ClipDecoding>(&decoding_)) {
    return run_on_video(input, *clip, call, std::move(request));
  }
  const io::ImageOptions* options = image_decoding();
  const bool decodes = options != nullptr && !request.decoded;
  if (!decodes && role_of(input) == Role::kMask) {
    const Tensor classes = classes_of(input, "a mask");
    Edits edits = draw(size_of(classes), call, request);
    return {in_type_of(input, edited_mask(classes, edits), edits.size()), std::move(edits)};
  }
  const Value source =
      decodes ? to_decode(input, *options) : Value(pixels_of(input, traits().name, takes_floats()));
  const bool encoded = is_file(source);
  if (encoded && steps_.empty() && options->mode == Mode::kUnchanged) {
    io::EncodedImage file(file_bytes(source), *options);
    Tensor whole =
        call.output({file.dtype(), {file.channels(), file.height(), file.width()}}, request.column);
    file.decode_all(whole);
    return {std::move(whole), draw({file.height(), file.width()}, call, request)};
  }
  if (!encoded && !is_level(source.as_tensor().dtype())) {
    // Decode gives the wide levels of a picture as they are, and only erasing takes floats.
    if (!steps_.empty()) pixels_of(source, traits().name, takes_floats());
    Edits edits = draw(size_of(source.as_tensor()), call, request);
    Value result = erased_copy(source.as_tensor(), edits);
    return {in_type_of(input, std::move(result), edits.size()), std::move(edits)};
  }
  if (!encoded && source.as_tensor().ndim() == 4) {
    Edits edits = draw(size_of(source.as_tensor()), call, request);
    Value result = edited_clip(source.as_tensor(), edits, call, request.column);
    return {in_type_of(input, std::move(result), edits.size()), std::move(edits)};
  }
  LazyImage image =
      encoded ? LazyImage(file_bytes(source), *options) : LazyImage(source.as_tensor());
  Edits edits = draw(image.size(), call, request);
  Value result;
  if (const std::optional<Tensor> deep = image.deep_pixels()) {
    result = edited_deep_image(*deep, edits);
  } else {
    image.apply(edits.operations());
    result = image.render(call.output(image.spec(), request.column));
  }
  return {in_type_of(input, std::move(result), edits.size()), std::move(edits)};
}

Value Transform::apply(Value input, Call& call) const { return run(input, call, {}).image; }

FunctionPtr Transform::fuse(const Function& next) const {
  const auto* other = dynamic_cast<const Transform*>(&next);
  if (other == nullptr || other->decodes() || !can_precede(*other)) return nullptr;
  std::vector<Step> both = steps_;
  both.insert(both.end(), other->steps_.begin(), other->steps_.end());
  return std::make_shared<Transform>(traits().name + "+" + next.traits().name, std::move(both),
                                     decoding_);
}

std::vector<std::string> Transform::random_moves() const {
  std::vector<std::string> names;
  for (const Step& step : steps_) {
    if (step.random && step.moves) names.push_back(step.name);
  }
  return names;
}

}  // namespace feedline::vision
