#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "feedline/pipes/internal/node.h"

namespace feedline::engine {

class Exclusions;

struct PlanOptions {
  bool skip_errors = false;
  Framework tensors = Framework::kNumpy;
  /// If given, each stage's `first_stream`. An epoch that has changed course keeps those it had.
  std::vector<std::uint32_t> first_streams{};
  /// Reads `Revised` sources as the first release did, to end an epoch that began under it.
  bool first_release = false;
};

struct Stage {
  NodePtr node;
  std::vector<StageId> inputs{};
  /// The first of its random streams, counted within its family.
  std::uint32_t first_stream = 0;
  bool indexed = false;
  /// Whether a `kind::Cache` keeps its results.
  bool cached = false;
  /// Whether a `kind::Lookup` reads it, so that its order is the same in every epoch.
  bool fixed_order = false;
  /// Whether it is a lookup that has a version, or is read by one.
  bool versioned = false;
  /// The node's interfaces that every task asks for, or null.
  const Indexed* reader = nullptr;
  const PerSample* per_sample = nullptr;

  const Traits& traits() const noexcept { return node->traits(); }

  /// One of the node's interfaces, or null.
  template <class Interface>
  const Interface* find() const noexcept {
    return dynamic_cast<const Interface*>(node.get());
  }
};

/// The stage whose results go straight into their batch.
struct Placement {
  /// The memory for a batch of `samples`: one slot for each output.
  std::vector<OutputSlot> allocate(std::uint64_t samples, Allocator& allocator) const;

  StageId stage;
  std::vector<Output> outputs;
};

/// What a task is doing. It may stand in shared memory, and outlive the process that writes it.
struct Progress {
  std::atomic<StageId> stage{kNoStage};
  std::atomic<StageId> source{kNoStage};
  std::atomic<std::uint32_t> file{0};
  std::atomic<std::uint64_t> record{0};
};

/// A pipe as it is run: its stages in order of dependence, fused and numbered, and divided into
/// the body, which yields samples, and the tail, which turns a step's samples into its batch. It is
/// a function of the pipe, its lookups' versions and the options alone. Immutable.
class Plan {
 public:
  /// Throws `std::invalid_argument` for a pipe that cannot run.
  explicit Plan(const Pipe& pipe, PlanOptions options = {});

  /// The same plan for a run that leaves some records out. Only the loader's process knows them.
  Plan(Plan plan, std::shared_ptr<const Exclusions> exclusions) : Plan(std::move(plan)) {
    exclusions_ = std::move(exclusions);
  }

  /// Null if no record is left out.
  const std::shared_ptr<const Exclusions>& exclusions() const noexcept { return exclusions_; }

  const PlanOptions& options() const noexcept { return options_; }
  const LoaderSettings& settings() const noexcept { return settings_; }
  const std::vector<Stage>& stages() const noexcept { return stages_; }
  const Stage& operator[](StageId id) const { return stages_[id]; }

  StageId root() const noexcept { return root_; }
  StageId body() const noexcept { return body_; }
  /// The stage that cuts steps, or kNoStage if each element is a step.
  StageId batch() const noexcept { return batch_; }
  std::uint64_t batch_size() const;
  bool drop_last() const;

  /// How many samples are lost with each element of the body that the loader drops.
  std::uint64_t samples_per_element() const noexcept { return only_size_.value_or(1); }

  /// The stream that lanes are opened on: the body without the maps at its end, which can wait
  /// until a sample has its rank and its place in a batch.
  StageId spine() const noexcept { return spine_; }

  /// If each step is a batch of varying size that can be split: the stage that yields those, which
  /// only maps follow. Else kNoStage.
  StageId groups() const noexcept { return groups_; }

  /// How many samples the body yields over all `lanes`.
  Length length(std::uint64_t lanes) const;

  /// How many batches one rank would get, if `set_length` says so after the batch stage.
  std::optional<std::uint64_t> claimed_batches() const;

  /// How many samples the body's indexed batches leave out by `drop_last`. No cursor sees those.
  std::uint64_t dropped_by_arithmetic() const;

  /// Whether every step can be found by arithmetic.
  bool indexed() const { return stages_[body_].indexed && !options_.skip_errors; }
  bool sharded() const { return stages_[root_].node->sharded(); }
  const std::optional<Placement>& placement() const noexcept { return placement_; }

  /// Whether it holds for any stage, as in `any(&Traits::collates)`.
  bool any(bool (Traits::*question)() const) const;

  /// The stages up to `last` that the samples of `id` pass through after it, in order.
  std::vector<StageId> after(StageId id, StageId last) const;

  /// The body's signatures, and its sources' data: what a position in the sequence depends on.
  std::string signature() const;
  std::string data() const;

  /// The versions of its lookups when it was made, and whether a new plan would differ.
  std::string versions() const;
  bool outdated() const;

  /// The stages that are `Adjustable`.
  const std::vector<StageId>& adjustables() const noexcept { return adjustables_; }

  /// All stages by name, which ranks compare.
  std::string outline() const;

  /// The file and member or line that a sample came from.
  std::string describe(const Origin& origin, const Column& column = {}) const;

  /// As in "stage decode on train-3.tar, sample 17". Empty if nothing is running.
  std::string describe(const Progress& progress) const;

 private:
  void divide();
  void place();

  PlanOptions options_;
  LoaderSettings settings_;
  std::vector<Stage> stages_;
  std::vector<StageId> adjustables_;
  StageId root_ = kNoStage;
  StageId body_ = kNoStage;
  StageId batch_ = kNoStage;
  StageId spine_ = kNoStage;
  StageId groups_ = kNoStage;
  std::optional<std::uint64_t> only_size_;  // of the batches that the body yields
  std::optional<Placement> placement_;
  std::shared_ptr<const Exclusions> exclusions_;
};

using PlanPtr = std::shared_ptr<const Plan>;

}  // namespace feedline::engine
