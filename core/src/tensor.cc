#include "feedline/core/tensor.h"

#include <fmt/format.h>

#include <cstring>

#include "feedline/core/errors.h"

namespace feedline {
namespace {

Shape row_major(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

bool is_row_major(const Shape& shape, const Shape& strides) {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

/// The fixed item size lets the compiler turn each copy into one move.
template <std::int64_t kItem>
std::byte* gather(const std::byte* in, std::span<const std::int64_t> shape,
                  std::span<const std::int64_t> strides, std::byte* out) {
  const std::int64_t step = strides[0] * kItem;
  if (shape.size() > 1) {
    for (std::int64_t i = 0; i < shape[0]; ++i) {
      out = gather<kItem>(in + i * step, shape.subspan(1), strides.subspan(1), out);
    }
    return out;
  }
  if (step == kItem) {
    std::memcpy(out, in, static_cast<std::size_t>(shape[0] * kItem));
  } else {
    for (std::int64_t i = 0; i < shape[0]; ++i) std::memcpy(out + i * kItem, in + i * step, kItem);
  }
  return out + shape[0] * kItem;
}

}  // namespace

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::size_t TensorSpec::nbytes() const {
  // The other extents are checked even if one is 0, since the strides are their products.
  auto total = static_cast<std::int64_t>(item_size(dtype));
  bool empty = false;
  for (const std::int64_t extent : shape) {
    empty |= extent == 0;
    if (extent < 0 || (extent > 0 && __builtin_mul_overflow(total, extent, &total))) {
      throw std::invalid_argument(fmt::format("{} is not a valid shape", to_string(shape)));
    }
  }
  return empty ? 0 : static_cast<std::size_t>(total);
}

Tensor::Tensor(Buffer storage, DType dtype, Shape shape, Shape strides)
    : storage_(std::move(storage)), spec_{dtype, std::move(shape)}, strides_(std::move(strides)) {
  const std::size_t bytes = nbytes();
  if (!strides_.empty() && strides_.size() != ndim()) {
    throw std::invalid_argument("a tensor needs one stride for each dimension");
  }
  if (bytes == 0 || (!strides_.empty() && is_row_major(spec_.shape, strides_))) strides_.clear();
  if (!is_contiguous()) return;
  if (storage_.size() < bytes) {
    throw std::invalid_argument(fmt::format("a {} tensor of shape {} does not fit in {} bytes",
                                            name_of(dtype), to_string(spec_.shape),
                                            storage_.size()));
  }
  if (storage_.size() > bytes) storage_ = storage_.slice(0, bytes);
}

Tensor Tensor::empty(DType dtype, Shape shape, Allocator& allocator) {
  TensorSpec spec{dtype, std::move(shape)};
  Buffer storage = allocator.allocate(spec.nbytes());
  return {std::move(storage), dtype, std::move(spec.shape)};
}

Shape Tensor::strides() const { return is_contiguous() ? row_major(shape()) : strides_; }

Tensor Tensor::rows(std::int64_t first, std::int64_t count) const {
  expect_contiguous();
  if (ndim() == 0 || first < 0 || count < 0 || count > shape()[0] - first) {
    throw std::out_of_range(fmt::format("no rows {} to {} in a tensor of shape {}", first,
                                        first + count - 1, to_string(shape())));
  }
  const std::size_t each = count == 0 ? 0 : nbytes() / static_cast<std::size_t>(shape()[0]);
  Shape part = shape();
  part[0] = count;
  Tensor result(storage_.slice(static_cast<std::size_t>(first) * each,
                               static_cast<std::size_t>(count) * each),
                dtype(), std::move(part));
  result.framework_ = framework_;
  result.device_ = device_;
  return result;
}

Tensor Tensor::row(std::int64_t index) const {
  Tensor result = rows(index, 1);
  result.spec_.shape.erase(result.spec_.shape.begin());
  return result;
}

void Tensor::copy_to(std::byte* out) const {
  expect_on_host();
  if (is_contiguous()) {
    if (!storage_.empty()) std::memcpy(out, storage_.data(), storage_.size());
    return;
  }
  const std::size_t item = item_size(dtype());
  const auto copy = item == 1   ? gather<1>
                    : item == 2 ? gather<2>
                    : item == 4 ? gather<4>
                    : item == 8 ? gather<8>
                                : gather<16>;
  copy(storage_.data(), shape(), strides_, out);
}

Tensor Tensor::clone(Allocator& allocator) const {
  Tensor result = empty(dtype(), shape(), allocator);
  copy_to(result.storage_.data());
  result.framework_ = framework_;
  return result;
}

void Tensor::set_origin(Framework framework, std::shared_ptr<const Object> original) {
  framework_ = framework;
  original_ = std::move(original);
}

void Tensor::expect(DType dtype) const {
  if (dtype != spec_.dtype) {
    throw TypeError(
        fmt::format("expected a {} tensor, got {}", name_of(dtype), name_of(spec_.dtype)));
  }
}

void Tensor::expect_contiguous() const {
  if (!is_contiguous()) throw TypeError("the tensor is not contiguous; call contiguous() first");
}

void Tensor::expect_on_host() const {
  if (device_) throw TypeError("the tensor is on a CUDA device, where the host cannot read it");
}

bool operator==(const Tensor& a, const Tensor& b) {
  a.expect_on_host();
  b.expect_on_host();
  return a.spec_ == b.spec_ && a.contiguous().storage_.view() == b.contiguous().storage_.view();
}

}  // namespace feedline
