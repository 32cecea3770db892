#include "feedline/core/internal/wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"

namespace feedline {
namespace {

using Kind = Value::Kind;

constexpr std::size_t kMaxDepth = 2048;

ObjectLoader& object_loader() {
  static auto* const loader = new ObjectLoader;
  return *loader;
}

[[noreturn]] void damaged() { throw Error("a message from another process is damaged"); }

/// Interleaves negative and positive numbers, so that small ones of either sign are short.
std::uint64_t fold_sign(std::int64_t number) {
  const auto doubled = static_cast<std::uint64_t>(number) << 1U;
  return number < 0 ? ~doubled : doubled;
}

std::int64_t unfold_sign(std::uint64_t folded) {
  return static_cast<std::int64_t>((folded & 1U) != 0 ? ~(folded >> 1U) : folded >> 1U);
}

/// The bytes from the first element of a tensor that is not row-major to the end of its last.
/// Nothing if a stride is negative, or the sum overflows.
std::optional<std::size_t> reach_of(const Tensor& tensor) {
  const Shape strides = tensor.strides();
  std::size_t elements = 1;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    std::size_t further = 0;
    if (strides[axis] < 0 ||
        __builtin_mul_overflow(tensor.shape()[axis] - 1, strides[axis], &further) ||
        __builtin_add_overflow(elements, further, &elements)) {
      return std::nullopt;
    }
  }
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(elements, item_size(tensor.dtype()), &bytes)) return std::nullopt;
  return bytes;
}

/// A tensor with the same elements and strides, whose storage ends with its last element. A view
/// with wide gaps, and any of NumPy's that has gaps, repeats or runs backwards, is packed instead,
/// with its dimensions in the same order.
Tensor for_travel(const Tensor& tensor) {
  constexpr std::size_t kSpareBytes = 1024;
  if (tensor.is_contiguous()) return tensor;
  const Shape strides = tensor.strides();
  std::vector<std::size_t> axes(tensor.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  // An axis with a stride of 0 has no place in the order of dimensions.
  if (std::ranges::count(strides, 0) == 0) {
    std::ranges::stable_sort(axes, std::greater{}, [&](auto i) { return std::abs(strides[i]); });
  }
  Shape shape;
  Shape steps;
  for (const std::size_t axis : axes) {
    shape.push_back(tensor.shape()[axis]);
    steps.push_back(strides[axis]);
  }
  const Tensor sorted(tensor.storage(), tensor.dtype(), std::move(shape), std::move(steps));

  const auto reach = reach_of(tensor);
  const bool narrow = reach && *reach / 2 <= tensor.nbytes() + kSpareBytes;
  if (narrow && (sorted.is_contiguous() || tensor.framework() == Framework::kTorch)) {
    const Buffer memory(tensor.storage().owner(), tensor.storage().data(), *reach);
    return {memory, tensor.dtype(), tensor.shape(), strides};
  }
  const Tensor packed = sorted.clone();
  const Shape dense = packed.strides();
  Shape unsorted(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) unsorted[axes[i]] = dense[i];
  return {packed.storage(), tensor.dtype(), tensor.shape(), std::move(unsorted)};
}

}  // namespace

void set_object_loader(ObjectLoader loader) { object_loader() = std::move(loader); }

WireWriter& WireWriter::number(std::uint64_t number) {
  for (; number >= 0x80; number >>= 7U) out_ += static_cast<char>(number | 0x80U);
  out_ += static_cast<char>(number);
  return *this;
}

WireWriter& WireWriter::text(std::string_view text) {
  number(text.size());
  out_ += text;
  return *this;
}

void WireWriter::bulk(const Buffer& bytes) {
  const auto token = side_ != nullptr ? side_->put(bytes) : std::nullopt;
  number(token ? 1 : 0).text(token ? *token : bytes.view());
}

void WireWriter::tensor(const Tensor& given) {
  if (given.device()) throw TypeError("a tensor on a CUDA device cannot be sent");
  const Tensor sent = for_travel(given);
  number(static_cast<std::uint64_t>(given.dtype()));
  number(static_cast<std::uint64_t>(given.framework()));
  const Shape strides = sent.is_contiguous() ? Shape() : sent.strides();
  for (const Shape* numbers : {&sent.shape(), &strides}) {
    number(numbers->size());
    for (const std::int64_t each : *numbers) number(static_cast<std::uint64_t>(each));
  }
  bulk(sent.storage());
}

WireWriter& WireWriter::nested(const Value& value, std::size_t depth) {
  if (depth > kMaxDepth) {
    throw TypeError(fmt::format(
        "it is nested too deep: the greatest depth is {} levels. Flatten it or leave it out first.",
        kMaxDepth));
  }
  number(static_cast<std::uint64_t>(value.kind()));
  switch (value.kind()) {
    case Kind::kNone:
      return *this;
    case Kind::kBool:
      return number(value.as_bool() ? 1 : 0);
    case Kind::kInt:
      return number(fold_sign(value.as_int()));
    case Kind::kFloat:
      return number(std::bit_cast<std::uint64_t>(value.as_float()));
    case Kind::kStr:
      return text(value.as_str());
    case Kind::kBytes:
      bulk(value.as_bytes());
      return *this;
    case Kind::kTensor:
      tensor(value.as_tensor());
      return *this;
    case Kind::kObject:
      return nested(value.as_object()->dump(), depth + 1);
    case Kind::kDict:
      number(value.as_dict().size());
      for (const auto& [key, field] : value.as_dict()) {
        nested(key, depth + 1).nested(field, depth + 1);
      }
      return *this;
    default:
      number(value.as_list().size());
      for (const Value& item : value.as_list()) nested(item, depth + 1);
      return *this;
  }
}

std::uint64_t WireReader::number() {
  std::uint64_t result = 0;
  for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    result |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return result;
  }
  damaged();
}

std::size_t WireReader::count() {
  const std::uint64_t claimed = number();
  if (claimed > rest_.size()) damaged();
  return claimed;
}

std::string_view WireReader::text() {
  const std::size_t size = count();
  const std::string_view result = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return result;
}

Buffer WireReader::bulk() {
  if (number() == 0) return Buffer::copy_of(text());
  if (side_ == nullptr) damaged();
  return side_->get(text());
}

Value WireReader::tensor() {
  const std::uint64_t dtype = number();
  const std::uint64_t framework = number();
  if (dtype >= kDTypeCount || framework > static_cast<std::uint64_t>(Framework::kTorch)) damaged();
  Shape shape;
  Shape strides;
  for (Shape* numbers : {&shape, &strides}) {
    numbers->resize(count());
    for (std::int64_t& each : *numbers) each = static_cast<std::int64_t>(number());
  }
  try {
    Tensor result(bulk(), static_cast<DType>(dtype), std::move(shape), std::move(strides));
    if (!result.is_contiguous() && reach_of(result) != result.storage().size()) damaged();
    const bool may_repeat = framework == static_cast<std::uint64_t>(Framework::kTorch);
    if (!may_repeat && result.storage().size() != result.nbytes()) damaged();
    result.set_origin(static_cast<Framework>(framework));
    return result;
  } catch (const std::invalid_argument&) {
    damaged();
  }
}

Value WireReader::nested(std::size_t depth) {
  const std::uint64_t tag = number();
  if (tag > static_cast<std::uint64_t>(Kind::kObject) || depth > kMaxDepth) damaged();
  switch (static_cast<Kind>(tag)) {
    case Kind::kNone:
      return {};
    case Kind::kBool:
      return number() != 0;
    case Kind::kInt:
      return unfold_sign(number());
    case Kind::kFloat:
      return std::bit_cast<double>(number());
    case Kind::kStr:
      return text();
    case Kind::kBytes:
      return bulk();
    case Kind::kTensor:
      return tensor();
    case Kind::kObject:
      if (!object_loader()) throw Error("a message holds an object that this process cannot load");
      return object_loader()(nested(depth + 1));
    case Kind::kDict: {
      Dict fields;
      for (std::size_t left = count(); left > 0; --left) {
        Value key = nested(depth + 1);
        fields.append(std::move(key), nested(depth + 1));
      }
      return fields;
    }
    default: {
      List items(count());
      for (Value& item : items) item = nested(depth + 1);
      return static_cast<Kind>(tag) == Kind::kTuple ? Value::tuple(std::move(items))
                                                    : Value(std::move(items));
    }
  }
}

}  // namespace feedline
