#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "feedline/core/value.h"

namespace feedline::loading {

/// One rank's outputs for one step.
struct Contribution {
  int rank = 0;
  std::uint64_t step = 0;
  /// The size of its batch, with padding, and the places of the samples that are none.
  std::uint64_t size = 0;
  std::vector<std::uint64_t> places{};
  Value outputs{};
  /// Whether the outputs are known to be a list of columns, even if they are as many as the
  /// samples.
  bool has_columns = false;

  std::string encode() const;
  static Contribution decode(int rank, std::string_view message);
};

/// The types and shapes in a list of tensors. Empty for any other value.
std::vector<TensorSpec> specs_in(const Value& list);

/// The lists, by path and length, that an earlier step has shown to be structure.
using KnownStructures = std::set<std::pair<std::string, std::size_t>>;

/// The outputs of all samples in the order of their places, in the structure that each rank gave.
/// Unless the steps are `batched`, an output may have any length. Throws `std::invalid_argument`.
Value combine(const std::vector<Contribution>& contributions, bool batched, KnownStructures& known);

}  // namespace feedline::loading
