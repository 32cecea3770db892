#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "feedline/reading_service/benchmark.h"

namespace feedline {

/// What language bindings and the command add to a benchmark. The calling thread runs the
/// functions, which may be empty, and may throw to end the run.
struct Measuring {
  double seconds = 0;
  /// Does to each batch what a loop over the loader would, such as making Python objects of it.
  std::function<void(const Value& batch)> consume{};
  /// Is told the seconds and the samples so far, a few times a second.
  std::function<void(double seconds, std::uint64_t samples)> report{};
  /// Where to write this rank's trace.
  std::optional<std::string> trace{};
};

/// `benchmark`, on a new loader itself, which it shuts down.
Benchmark measure(DataLoader loader, const Measuring& how);

}  // namespace feedline
