#include "operators/collating/stacking.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace feedline::engine {
namespace {

void fill(const Tensor& row, long double pad_value) {
  const std::span<std::byte> bytes = row.storage().span();
  if (bytes.empty()) return;
  try {
    store_number(row.dtype(), pad_value, bytes.data());
  } catch (const std::invalid_argument& misfit) {
    throw std::invalid_argument(fmt::format("pad_value {}", misfit.what()));
  }
  for (std::size_t done = item_size(row.dtype()); done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
}

/// Copies the contiguous `from` into the leading corner of `to`.
void copy_into_corner(const Tensor& from, const Tensor& to) {
  if (std::equal(from.shape().begin() + 1, from.shape().end(), to.shape().begin() + 1)) {
    return from.copy_to(to.storage().data());
  }
  for (std::int64_t i = 0; i < from.shape()[0]; ++i) copy_into_corner(from.row(i), to.row(i));
}

Shape with_count(std::size_t count, Shape shape) {
  shape.insert(shape.begin(), static_cast<std::int64_t>(count));
  return shape;
}

}  // namespace

Tensor stack(const List& tensors, const Shape& extents, long double pad_value,
             Allocator& allocator) {
  Tensor batch =
      Tensor::empty(tensors[0].as_tensor().dtype(), with_count(tensors.size(), extents), allocator);
  const std::size_t row_size = batch.nbytes() / tensors.size();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i].as_tensor();
    if (tensor.shape() == extents) {
      tensor.copy_to(batch.storage().data() + i * row_size);
    } else {
      const Tensor row = batch.row(static_cast<std::int64_t>(i));
      fill(row, pad_value);
      copy_into_corner(tensor.contiguous(), row);
    }
  }
  return batch;
}

std::optional<Tensor> join_adjacent(const List& tensors) {
  const Tensor& first = tensors[0].as_tensor();
  const Buffer& start = first.storage();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i].as_tensor();
    if (tensor.original() || !tensor.is_contiguous() || tensor.spec() != first.spec() ||
        tensor.storage().owner() != start.owner() ||
        tensor.storage().data() != start.data() + i * start.size()) {
      return std::nullopt;
    }
  }
  return Tensor({start.owner(), start.data(), start.size() * tensors.size()}, first.dtype(),
                with_count(tensors.size(), first.shape()));
}

}  // namespace feedline::engine
