#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "feedline/pipes/internal/executor.h"
#include "feedline/pipes/internal/lane_state.h"
#include "feedline/pipes/internal/meter.h"
#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/trail.h"

namespace feedline::engine {

/// Yields one lane of one stage, in order. One caller at a time; owns its upstream cursors.
class Cursor {
 public:
  virtual ~Cursor() = default;

  /// The next sample, or nothing from the end on. Whatever it throws ends the epoch; a bad sample
  /// goes to `Context::reject` instead.
  virtual std::optional<Sample> next() = 0;

  /// Appends what `next` would give, or returns false at the end. Where that is cheaper, it may go
  /// on, up to `most` samples or `kRunBytes`. What it has appended stays if it throws.
  virtual bool read(Samples& out, std::size_t most);
  static constexpr std::size_t kRunBytes = std::size_t{128} << 10U;

  /// A position as small, plain JSON data, never a payload. It is asked for often.
  virtual Value save() const = 0;

  /// Called at most once, before any `next`, with what `save` returned. The cursor then yields the
  /// same rest. It only takes note: reading starts with `next` or `skip`.
  virtual void restore(const Value& position) = 0;

  /// Discards up to `count` samples, and returns how many there were.
  virtual std::uint64_t skip(std::uint64_t count);
};

/// Where the maps and filters of a stream keep their results, by occurrence, for a later epoch.
struct Memo {
  virtual ~Memo() = default;

  virtual bool has(const Sample& input) const = 0;

  /// Keeps `result` if there is room, or replaces it with what was kept before.
  virtual void exchange(Sample& result, const BudgetPtr& budget) = 0;
};

using CursorPtr = std::unique_ptr<Cursor>;

/// One of `count` virtual shards.
struct Lane {
  std::uint64_t index = 0;
  std::uint64_t count = 1;
};

/// A digest of some consecutive items of a user's iterable, for comparison with another rank's.
struct IterableDigest {
  StageId stage = kNoStage;
  /// Tells apart the stage's readers in one epoch.
  std::uint64_t reader = 0;
  Retrace items{};
  /// Whether the iterable ends with them.
  bool last = false;
};

class Gates;
class Parties;

/// What the cursors of one epoch share within one rank. It outlives them.
struct EpochRun {
  PlanPtr plan;
  Executor* executor = nullptr;
  /// Runs native work, such as reading ahead in a file, on a thread of this process, or at once if
  /// the loader has none. The work must own all it uses, since it may outlive the run.
  std::function<void(std::function<void()>)> post;
  /// How many posted calls can run at once. 0 if `post` runs them itself.
  std::size_t threads = 0;
  CancellationPtr cancellation;
  /// A hash of the seed and the epoch. All of the epoch's random numbers derive from it.
  std::uint64_t key = 0;
  int rank = 0;
  std::uint64_t epoch = 0;
  /// The version of the state's format under which the epoch began. Its rules hold to the end.
  std::int64_t version = 0;
  BudgetPtr budget;
  /// How many lanes this rank opens. They are every `world`th one.
  std::uint64_t lanes_here = 1;
  std::uint64_t world = 1;
  /// Counts and logs a bad sample, or throws to end the epoch.
  std::function<void(const std::exception_ptr&)> reject;
  /// If set, it is held around users' functions, so that they run one at a time.
  std::timed_mutex* turn = nullptr;
  /// The stage that a cursor is waiting in, for timeouts. May be null.
  std::atomic<StageId>* waiting_in = nullptr;

  /// Samples that an operator's own policy left out, and that the loader has not counted yet.
  std::uint64_t dropped = 0;
  /// Above 0 while a resume reads again what an earlier run has delivered and counted.
  int rereads = 0;
  /// Whether that is to fill a block, most of which may not have been delivered yet.
  bool refills = false;
  /// How many records the sources have given, for `max_errors` as a share.
  std::uint64_t records = 0;
  /// Whether it has warned that a resume may not be exact.
  bool doubts_resume = false;
  /// Set if other ranks read the iterables too: the digests that are still to be sent to them.
  std::optional<std::vector<IterableDigest>> iterable_digests{};
  /// For each sequence that all lanes read, by position in it: a hash of the last sample that a
  /// lane took before the resume. See `StrideCursor`.
  std::map<std::uint64_t, std::map<std::uint64_t, std::uint64_t>> anchors{};

  std::shared_ptr<Meter> meter = std::make_shared<Meter>();
  /// By lane and `Adjustable` stage.
  std::map<std::pair<std::uint64_t, StageId>, std::unique_ptr<LaneState>> lane_states{};

  /// What lanes share, by stage, pass and number of opening.
  std::map<std::tuple<StageId, std::uint64_t, std::uint64_t>, std::shared_ptr<void>> shared{};
  /// How often each lane has opened each stage in each pass.
  std::map<std::tuple<StageId, std::uint64_t, std::uint64_t>, std::uint64_t> openings{};
  /// The lanes that read a stage together. See party.h.
  std::shared_ptr<Parties> parties{};
  /// Set if the plan has exclusions. See gates.h.
  std::shared_ptr<Gates> gates{};
};

/// A cursor's view of the engine: its stage, its lane, and the services of the epoch. Cheap to
/// copy. Only the thread that reads the cursor may use it.
class Context {
 public:
  Context(EpochRun& run, StageId stage, Lane lane)
      : lane(lane), run_(&run), stage_(stage), owner_(lane.index) {}

  /// A cursor for this context's stage.
  CursorPtr open() const;

  /// A cursor for one of the stage's inputs, with this context's lane, pass and file order.
  CursorPtr open_input(std::size_t input = 0) const;

  EpochRun& run() const noexcept { return *run_; }
  StageId stage() const noexcept { return stage_; }
  const Plan& plan() const noexcept { return *run_->plan; }
  const Traits& traits() const { return plan()[stage_].traits(); }

  /// The lane that its samples end up in. Before the shard point, `lane` is the whole instead.
  std::uint64_t owner() const noexcept { return owner_; }

  /// The context that reads all of this stage for a stride, with the lane states of `owner`.
  Context whole(std::uint64_t owner) const;

  /// How many cursors of this stage the rank has side by side: one for each of its lanes, or one
  /// that they share.
  std::uint64_t copies() const noexcept {
    return lane.count == 1 && run_->version > 1 ? 1 : run_->lanes_here;
  }

  /// A task with this context's key and rank, that applies the stages after `bottom` up to this
  /// one.
  Task task(StageId bottom) const;

  /// The stage's random key for this seed, epoch and pass. It is the same in every lane.
  std::uint64_t key() const;

  /// Reports a bad sample. It throws unless bad samples are skipped. A DataError gets this stage's
  /// name, the rank, and the words for `origin` if it names no place of its own.
  void reject(const std::exception_ptr& error, const Origin& origin = {}) const;

  /// Counts samples that a policy of the operator left out.
  void count_dropped(std::uint64_t count) const;

  /// Whether what is read now counts in the statistics. It does not if a resume reads it
  /// again, or if it is a lane's copy of an input that all lanes read.
  bool counts() const noexcept { return !quiet_ && run_->rereads == 0; }

  /// Like `counts`, but also true while a resume fills a block.
  bool counts_draws() const noexcept { return !quiet_ && (run_->rereads == 0 || run_->refills); }

  /// Whether the cursor may read more than it is asked for. While a resume reads samples again,
  /// the `LaneState` of an earlier stage may forbid that.
  bool may_read_ahead() const;

  /// Counts the samples that the stage must hold against `memory_limit`. `remedy` is a sentence for
  /// the error, and names the option that makes it hold fewer.
  Hold hold(const char* remedy) const;

  /// `EpochRun::post`, with the work counted as this stage's.
  std::function<void(std::function<void()>)> post() const;

  /// Takes `EpochRun::turn`, if there is one.
  std::unique_lock<std::timed_mutex> take_turn() const;

  /// Applies a user's function on the cursor's thread. If it fails, rejects the sample and returns
  /// nothing.
  std::optional<Value> apply(const Function& function, const Sample& sample) const;

  /// The setting for calls of a user's code in this stage.
  Call::Setting call_setting() const;

  /// Marks this stage as the one being waited for, while it exists.
  class Waiting {
   public:
    explicit Waiting(const Context& context);
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    std::atomic<StageId>* flag_;
    StageId outer_ = kNoStage;
  };

  Lane lane;
  /// As in `Ref::pass`. It is part of the stage's key, so occurrences need not depend on it.
  std::uint64_t pass = 0;
  /// Numbers the passes in their order, which `pass` does not.
  std::uint64_t round = 0;
  /// Set if a `shuffle` follows: the key by which a source of files shuffles them.
  std::optional<std::uint64_t> file_order;
  /// If set, the maps and filters at this stage keep their results in it, and reuse them.
  Memo* memo = nullptr;

 private:
  Context at(StageId stage) const;
  CursorPtr open_segment() const;
  std::uint64_t pass_key() const;

  EpochRun* run_;
  StageId stage_;
  std::uint64_t owner_;
  /// Every rank reads what comes before a stride, but only one reports its errors.
  bool quiet_ = false;
};

/// Fills `EpochRun::anchors` from a lane's saved position. Every rank does so for all lanes.
void note_anchors(EpochRun& run, const Value& position);

/// Whether each of `lanes` lanes has one cursor of `stage`, which yields samples of that lane
/// alone.
bool is_read_by_lane(const Plan& plan, StageId stage, std::uint64_t lanes);

}  // namespace feedline::engine
