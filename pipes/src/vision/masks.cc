#include "vision/masks.h"

#include <fmt/core.h>

#include <stdexcept>

#include "feedline/core/errors.h"
#include "vision/inputs.h"
#include "vision/lazy_image.h"

namespace feedline::vision {
namespace {

/// The bytes of the class that new pixels get, once for each of `planes`.
std::vector<int> fill_bytes(int fill, DType dtype, std::int64_t planes) {
  std::vector<std::byte> element(item_size(dtype));
  try {
    store_number(dtype, fill, element.data());
  } catch (const std::invalid_argument& misfit) {
    throw TypeError(fmt::format("the mask's fill {}", misfit.what()));
  }
  std::vector<int> bytes(planes * element.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = std::to_integer<int>(element[i % element.size()]);
  }
  return bytes;
}

std::vector<Operation> moves_of(const Edits& edits, DType dtype, std::int64_t planes) {
  std::vector<Operation> moves;
  for (const Operation& operation : edits.operations()) {
    if (!std::holds_alternative<Geometry>(operation)) continue;
    auto& move = std::get<Geometry>(moves.emplace_back(operation));
    if (auto* resize = std::get_if<Resize>(&move)) {
      resize->filter = {Interpolation::kNearest};
    } else if (auto* pad = std::get_if<Pad>(&move)) {
      pad->fill.image = fill_bytes(pad->fill.mask, dtype, planes);
    } else if (auto* warp = std::get_if<Warp>(&move)) {
      warp->interpolation = Interpolation::kNearest;
      warp->fill.image = fill_bytes(warp->fill.mask, dtype, planes);
    }
  }
  return moves;
}

/// Each of the `count` matrices of `rows` by `columns` bytes in `bytes`, transposed.
Buffer transposed(const Buffer& bytes, std::int64_t count, std::int64_t rows,
                  std::int64_t columns) {
  const Tensor view(bytes, DType::kUInt8, {count, columns, rows}, {rows * columns, 1, columns});
  return view.contiguous().storage();
}

}  // namespace

Tensor classes_of(const Value& mask, std::string_view name) {
  constexpr DecodeOptions kAsStored{.mode = Mode::kUnchanged, .seek_cache_bytes = 0};
  const Value value = is_encoded(mask) ? call_directly(*decode(kAsStored), mask) : unpacked(mask);
  const auto refusal = [&](const std::string& found) {
    return TypeError(fmt::format(
        "{} must have shape (H, W) or (N, H, W), or be an image file, but is {}", name, found));
  };
  if (!value.is(Value::Kind::kTensor)) throw refusal("a " + mask.type_name());
  const Shape& shape = value.as_tensor().shape();
  const auto unfit = [](std::int64_t side) { return side < 1 || side > kLongestSide; };
  if (shape.size() < 2 || shape.size() > 3 || unfit(shape.back()) ||
      unfit(shape[shape.size() - 2])) {
    throw refusal(to_string(shape));
  }
  return value.as_tensor();
}

Tensor edited_mask(const Tensor& classes, const Edits& edits) {
  Shape shape = classes.shape();
  const std::int64_t count = shape.size() == 3 ? shape[0] : 1;
  const Size before = edits.original_size();
  const Size after = edits.size();
  shape[shape.size() - 2] = after.height;
  shape.back() = after.width;
  if (count == 0) return Tensor::empty(classes.dtype(), std::move(shape));

  // Pixels are only ever copied, so each byte of a wider type can travel in a plane of its own.
  const auto bytes = static_cast<std::int64_t>(item_size(classes.dtype()));
  const auto pixels = [](Size size) { return static_cast<std::int64_t>(area(size)); };
  LazyImage planes(Tensor(transposed(classes.contiguous().storage(), count, pixels(before), bytes),
                          DType::kUInt8, {count * bytes, before.height, before.width}));
  planes.apply(moves_of(edits, classes.dtype(), count));
  const Tensor moved_planes = planes.render(Tensor::empty(DType::kUInt8, planes.spec().shape));
  return {transposed(moved_planes.storage(), count, bytes, pixels(after)), classes.dtype(),
          std::move(shape)};
}

}  // namespace feedline::vision
