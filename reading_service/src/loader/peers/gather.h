#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "loader/steps/step_source.h"

namespace feedline::loading {

/// Implements DataLoader::gather, for which it remembers the last step delivered. Not thread-safe:
/// a call runs on the copy that `next_call` makes, so that it can wait without the loader's lock.
class Gatherer {
 public:
  /// The lists, by path and length, that are known to hold columns, and not one entry per sample.
  using KnownStructures = std::set<std::pair<std::string, std::size_t>>;

  /// Forgets the last step, and numbers the calls from 0 again.
  void begin_epoch() {
    step_ = {};
    calls_ = 0;
  }
  void set_layout(const Layout& layout) { layout_ = layout; }
  void note_step(const engine::Plan& plan, const Value& batch, StepFacts&& facts);
  const Layout& layout() const noexcept { return layout_; }
  const StepFacts& step() const noexcept { return step_; }
  bool has_step() const noexcept { return step_.size > 0; }

  /// Throws Error if no step was delivered yet.
  Gatherer next_call();
  /// Collective. Throws DistributedError, or `std::invalid_argument` if the outputs do not fit.
  Value gather(const Value& outputs, const Peers& peers, bool in_epoch);
  void learn_from(Gatherer& call) { known_.merge(call.known_); }

 private:
  Layout layout_;
  bool batched_ = false;  // if not, a step's output may have any length
  StepFacts step_;
  std::vector<TensorSpec> columns_;  // of the step's batch, if they could pass for samples
  std::uint64_t calls_ = 0;
  KnownStructures known_;
};

}  // namespace feedline::loading
