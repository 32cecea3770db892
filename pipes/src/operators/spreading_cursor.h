#pragma once

#include <functional>
#include <vector>

#include "operators/operator.h"

namespace feedline::engine {

/// One of the values that a sample is spread into.
struct Spread {
  Value value;
  Provenance provenance;
};
using Spreader = std::function<std::vector<Spread>(Spread whole)>;

/// A cursor that turns each sample into a few, cheaply and on its own thread. If `spread` throws,
/// the sample is a bad one. With `copies`, each item is copied on its way out.
CursorPtr open_spreading(const Context& context, Spreader spread, bool copies = false);

}  // namespace feedline::engine
