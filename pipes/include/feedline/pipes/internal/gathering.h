// A short cut for small rows. Where only their order changes between a source and `collate`, the
// source makes each batch straight from its indexes, and no row becomes a sample.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

struct Collation;

/// An indexed source that can take the short cut.
struct Gathering {
  virtual ~Gathering() = default;

  /// Whether its data allows it.
  virtual bool can_gather() const = 0;

  /// What `collation` makes of the elements `refs`. It may give nothing, and does if that takes
  /// more than `room` bytes. The rows are then read one by one, as they are if it throws DataError.
  virtual std::optional<Value> gather(std::span<const Ref> refs, const Collation& collation,
                                      std::size_t room) const = 0;
};

/// The node that collates by the default rules.
struct Collating {
  virtual ~Collating() = default;

  /// `source.gather` with this node's rules.
  virtual std::optional<Value> collate_from(const Gathering& source, const TaskContext& context,
                                            std::span<const Ref> refs, std::size_t room) const = 0;

  /// A batch in a form that this node takes too, and in which a table's rows have no boxes.
  virtual Value unbox_rows(Value batch) const = 0;
};

/// The source that gathers the plan's batches, or kNoStage.
StageId gathering_source(const Plan& plan);

/// The collated batches of `steps`, which take the elements `refs` of that source. Nothing if they
/// must be read row by row, which also names a bad row and deals with a lack of memory.
std::optional<Samples> gather_steps(const TaskContext& context, std::span<const Ref> refs,
                                    std::span<const StepSpec> steps);

/// For a stream whose rows go straight to `batch().collate()`: cuts the task's steps here, and adds
/// that work to `spans`. The rows' boxes so never leave the thread that has made them. The task
/// must then run in this process.
void cut_steps_of_rows(const Plan& plan, Task& task, Spans& spans);

}  // namespace feedline::engine
