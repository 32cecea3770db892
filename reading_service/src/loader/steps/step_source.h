#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "feedline/pipes/internal/cursor.h"
#include "loader/peers/peer_channel.h"
#include "loader/state/position.h"
#include "schedule/step_rule.h"

namespace feedline::loading {

/// What the consumer learns with a step, besides its batch.
struct StepFacts {
  /// The places of the step's own samples in the global order.
  std::vector<std::uint64_t> places() const;

  /// The position after the step. At the end, `skip_steps` is what is left for the next epoch.
  Position after;
  /// Its number among all ranks' batches.
  std::uint64_t number = 0;
  /// The batch's size, and how many of its first samples are not padding.
  std::uint64_t size = 0;
  std::uint64_t valid = 0;
  /// The places are listed, or else evenly spaced.
  std::vector<std::uint64_t> listed_places{};
  std::uint64_t first_place = 0;
  std::uint64_t place_stride = 1;

  std::uint64_t dropped = 0;
  std::uint64_t moved = 0;
  /// For a stream: the memory that the step's input and this struct take.
  std::size_t bytes = 0;
  std::uint64_t skipped = 0;
  std::vector<std::string> skip_messages{};  ///< those not yet logged
  /// In the order of `source_names`.
  std::vector<std::uint64_t> sources{};
  /// For a stream: where each of the batch's samples came from.
  std::vector<engine::Provenance> provenance{};
  /// A map of the whole batch was seen to move its samples.
  bool reordered = false;
  /// For an indexed plan: how many samples all ranks have in the step.
  std::uint64_t all = 0;
};

/// Decides this rank's steps in one epoch. One thread at a time.
class StepSource {
 public:
  virtual ~StepSource() = default;

  /// Adds the next step's input to `task`, and describes it. A size of 0 is the epoch's end.
  virtual StepFacts next(engine::Task& task) = 0;

  /// Whether `next` is sure not to wait for a peer or for a user's iterator. If it is not, the
  /// steps so far must be queued first, as that wait may depend on their delivery.
  virtual bool ready() const { return true; }

  /// Prepares later steps, in proportion to those taken since the last call.
  virtual void work_ahead() {}
};

/// How one loader's ranks share its pipe.
struct Layout {
  /// For an unsharded pipe, rank 0 of 1.
  std::uint64_t rank = 0;
  schedule::StepRule rule;
  /// For streams: the number of lanes, and whether each rank reads its own with no exchange.
  std::uint64_t lanes = 1;
  bool independent = false;
  /// Whether the last batches of varying size are split, to give equal steps.
  bool splits = false;
  /// The stage that lanes are opened on: the plan's spine, or its groups if those are split.
  engine::StageId spine = engine::kNoStage;
};

std::unique_ptr<StepSource> indexed_steps(const engine::Plan& plan, const Layout& layout,
                                          const Position& start);

/// Where each sample of a step of an indexed plan comes from.
std::vector<engine::Provenance> trace_step(const engine::Plan& plan, const Layout& layout,
                                           const StepFacts& step);

/// `run` needs no `lanes_here` and no `reject`.
std::unique_ptr<StepSource> stream_steps(engine::EpochRun run, const Layout& layout,
                                         const Position& start, Peers peers,
                                         const LoaderOptions& options);

}  // namespace feedline::loading
