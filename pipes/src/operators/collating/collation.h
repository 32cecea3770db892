#pragma once

#include <optional>
#include <span>

#include "feedline/core/internal/record_batch.h"
#include "feedline/core/value.h"
#include "feedline/pipes/internal/call.h"

namespace feedline::engine {

/// Turns a list of samples into one value of the same structure, by PyTorch's default rules:
/// numbers and tensors are stacked in their common type, strings and bytes are listed, and
/// containers are collated field by field. What has no rule is listed too, as is any field that
/// holds a None. Rules from `set_collate_rules` come first.
struct Collation {
  /// `samples` must not be empty. Throws DataError, naming the field, if they do not match.
  Value operator()(List samples) const;

  /// The same for rows of record batches. No rule may have been added.
  Value operator()(const RowSelection& rows) const;

  /// Whether `set_collate_rules` has added one for anything but objects.
  static bool has_added_rules();

  Allocator& allocator;
  /// Pads tensors to the largest extent of each dimension.
  std::optional<long double> pad_value{};
  /// Tensors of these specs may be the rows of their batch already, which then needs no copy.
  std::span<const Output> placed{};
  /// If set, the samples' fields that have a pad value of their own. Their lists become tensors.
  const Dict* pad_values = nullptr;
};

}  // namespace feedline::engine
