// The transforms that mix each image of a batch with the one before it.

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/channels_last.h"
#include "feedline/pipes/vision.h"
#include "operators/collating/promotion.h"
#include "vision/arguments.h"
#include "vision/distributions.h"
#include "vision/inputs.h"
#include "vision/kernels/floats.h"
#include "vision/masks.h"
#include "vision/transforms/fields.h"

namespace feedline::vision {
namespace {

const std::byte* previous_row(const Tensor& batch, std::int64_t row) {
  return batch.row((row == 0 ? batch.shape()[0] : row) - 1).storage().data();
}

/// Each row of the contiguous `batch`, mixed with the one before it.
void mix_rows(const Tensor& batch, double share, const Tensor& out) {
  for (std::int64_t row = 0; row < batch.shape()[0]; ++row) {
    const Tensor own = batch.row(row);
    mix_elements(own.storage().data(), previous_row(batch, row), own.size(), batch.dtype(), share,
                 out.row(row).storage().data());
  }
}

/// Each row of the contiguous `batch`, with `patch` from the one before it. A row holds planes of
/// `size`, whose pixels take `pixel_bytes` each.
void paste_rows(const Tensor& batch, Size size, std::size_t pixel_bytes, io::Region patch,
                const Tensor& out) {
  const std::size_t line = size.width * pixel_bytes;
  for (std::int64_t row = 0; row < batch.shape()[0]; ++row) {
    const Buffer own = batch.row(row).storage();
    const std::byte* other = previous_row(batch, row);
    std::byte* to = out.row(row).storage().data();
    std::memcpy(to, own.data(), own.size());
    for (std::size_t plane = 0; plane < own.size(); plane += size.height * line) {
      for (int y = patch.top; y < patch.top + patch.height; ++y) {
        const std::size_t at = plane + y * line + patch.left * pixel_bytes;
        std::memcpy(to + at, other + at, patch.width * pixel_bytes);
      }
    }
  }
}

/// A patch that leaves `share` of the image, or more where it reaches past an edge.
io::Region random_patch(Size size, double share, Rng& rng) {
  const auto extent = [&](int side) {
    const auto center = static_cast<int>(rng.below(side));
    const auto reach = static_cast<int>(0.5 * std::sqrt(1 - share) * side);
    const int first = std::max(center - reach, 0);
    return std::pair(first, std::min(center + reach, side) - first);
  };
  const auto [left, width] = extent(size.width);
  const auto [top, height] = extent(size.height);
  return {top, left, height, width};
}

class Mixing final : public Function {
 public:
  enum class Way : std::uint8_t { kBlend, kPaste };

  Mixing(const char* name, Way way, int classes, MixOptions options)
      : Function({.name = name, .randomness = Randomness::kNative}),
        way_(way),
        classes_(classes),
        options_(std::move(options)) {
    require(std::isnormal(options_.alpha) && options_.alpha > 0, name, "alpha must be positive");
    require(classes > 0, name, "num_classes must be positive");
    require(is_key(options_.image) && is_key(options_.label) && options_.image != options_.label,
            name, "image and label must be the keys or the indexes of two fields");
  }

  Value apply(Value input, Call& call) const override {
    if (input.is(Value::Kind::kList) && options_.image.is(Value::Kind::kStr)) {
      refuse("a collated batch with the field " + to_string(options_.image), "a list");
    }
    Fields batch(std::move(input));
    const Value original = batch.get(options_.image);
    const Tensor images = images_in(original);
    const Tensor chances = chances_in(batch.get(options_.label), images.shape()[0]);
    const std::optional<Tensor> interleaved = stored_channels_last(images);
    const Tensor stored = interleaved ? *interleaved : images.contiguous();
    const Tensor mixed = call.output(stored.spec());
    const Size size = size_of(images);

    Rng rng(call.key());
    double share = symmetric_beta(options_.alpha, rng);
    if (way_ == Way::kBlend) {
      mix_rows(stored, share, mixed);
    } else {
      const io::Region patch = random_patch(size, share, rng);
      const std::size_t per_pixel = interleaved ? stored.shape().back() : 1;
      paste_rows(stored, size, per_pixel * item_size(stored.dtype()), patch, mixed);
      share = 1 - static_cast<double>(area({patch.height, patch.width})) /
                      static_cast<double>(area(size));
    }
    const Tensor labels = call.output(chances.spec());
    mix_rows(chances, share, labels);
    batch.set(options_.image,
              in_type_of(original, interleaved ? as_channels_last(mixed) : mixed, size));
    batch.set(options_.label, labels);
    return std::move(batch).finish();
  }

 private:
  [[noreturn]] void refuse(const std::string& wanted, const std::string& found,
                           std::string_view remedy = ". Map it after batch() and collate()") const {
    throw TypeError(fmt::format("{} takes {}, but got {}{}", traits().name, wanted, found, remedy));
  }

  Tensor images_in(const Value& field) const {
    const std::string wanted = "a batch of images, of shape (B, C, H, W)";
    const Value value = unpacked(field);
    if (!value.is(Value::Kind::kTensor)) refuse(wanted, value.type_name());
    const Tensor& images = value.as_tensor();
    if (images.ndim() < 4 || images.size() == 0) refuse(wanted, to_string(images.shape()));
    if (way_ == Way::kBlend && !is_float(images.dtype())) {
      refuse("float32, float16 or bfloat16 images", std::string(name_of(images.dtype())),
             ". Put Normalize before it");
    }
    return images;
  }

  /// The labels as float32 of shape (B, classes).
  Tensor chances_in(const Value& field, std::int64_t count) const {
    const std::string wanted = fmt::format(
        "integer labels of shape ({0},), or labels of shape ({0}, {1})", count, classes_);
    const Value value = unpacked(field);
    if (!value.is(Value::Kind::kTensor)) refuse(wanted, value.type_name(), "");
    const Tensor& labels = value.as_tensor();
    const bool whole = engine::common_dtype(labels.dtype(), DType::kInt64) == DType::kInt64;
    const bool are_classes = whole && labels.shape() == Shape{count};
    if (!are_classes && labels.shape() != Shape{count, classes_}) {
      refuse(wanted,
             fmt::format("{} of shape {}", name_of(labels.dtype()), to_string(labels.shape())), "");
    }
    const std::vector<double> numbers = numbers_in(labels);
    Tensor chances = Tensor::empty(DType::kFloat32, {count, classes_});
    const std::span<float> out = chances.values<float>();
    if (!are_classes) {
      std::ranges::transform(numbers, out.begin(), [](double x) { return static_cast<float>(x); });
      return chances;
    }
    std::ranges::fill(out, 0.0F);
    for (std::size_t row = 0; row < numbers.size(); ++row) {
      if (numbers[row] < 0 || numbers[row] >= classes_) {
        throw DataError(fmt::format("{} has num_classes={}, but the batch has the label {:.0f}",
                                    traits().name, classes_, numbers[row]));
      }
      out[row * classes_ + static_cast<std::size_t>(numbers[row])] = 1;
    }
    return chances;
  }

  Way way_;
  int classes_;
  MixOptions options_;
};

}  // namespace

FunctionPtr mix_up(int classes, const MixOptions& options) {
  return std::make_shared<Mixing>("MixUp", Mixing::Way::kBlend, classes, options);
}

FunctionPtr cut_mix(int classes, const MixOptions& options) {
  return std::make_shared<Mixing>("CutMix", Mixing::Way::kPaste, classes, options);
}

}  // namespace feedline::vision
