#include <fmt/format.h>

#include <algorithm>

#include "engine/cursors.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {
namespace {

/// Whether a source under this stage has a file for each lane, with nothing in between that cares
/// where the shard point is.
bool deals_files(const Plan& plan, StageId id, std::uint64_t lanes) {
  const Stage& stage = plan[id];
  if (stage.indexed) return false;
  if (stage.traits().files() >= lanes || stage.traits().is<kind::Blend>()) return true;
  return stage.traits().commutes_with(kWithLanes) &&
         std::ranges::any_of(stage.inputs,
                             [&](StageId input) { return deals_files(plan, input, lanes); });
}

/// Whether the stage can yield one lane by itself. Otherwise all of it is read, and most discarded.
bool takes_lane(const Plan& plan, StageId id, Lane lane) {
  const Stage& stage = plan[id];
  return lane.count == 1 || stage.indexed || stage.node->sharded() ||
         stage.traits().is<kind::Map, kind::Cache>() || deals_files(plan, id, lane.count);
}

/// Whether a later stage pairs this one's samples with another stream's.
bool is_paired(const Plan& plan, StageId id) {
  std::vector<bool> downstream(plan.stages().size());
  downstream[id] = true;
  for (StageId later = id + 1; later <= plan.root(); ++later) {
    downstream[later] = std::ranges::any_of(
        plan[later].inputs, [&](StageId input) -> bool { return downstream[input]; });
    if (downstream[later] && plan[later].traits().relation == Relation::kPairs) return true;
  }
  return false;
}

void throw_unless_skippable(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DataError& bad) {
    if (!bad.skippable()) throw;
  } catch (...) {
    // Any other error that is blamed on a sample may be skipped.
  }
}

bool joins_segment(const Stage& stage) {
  return !stage.indexed && stage.traits().is<kind::Map, kind::Filter, kind::Shard>();
}

/// Charges a cursor's own time to its stage.
class MeteredCursor final : public Cursor {
 public:
  MeteredCursor(const Context& context, CursorPtr cursor)
      : meter_(*context.run().meter),
        account_(meter_.account(context.stage())),
        cursor_(std::move(cursor)) {}

  std::optional<Sample> next() override {
    const Meter::Scope scope(meter_, account_);
    auto sample = cursor_->next();
    account_.samples += sample ? 1 : 0;
    return sample;
  }

  std::uint64_t skip(std::uint64_t count) override {
    const Meter::Scope scope(meter_, account_);
    return cursor_->skip(count);
  }

  Value save() const override { return cursor_->save(); }
  void restore(const Value& position) override { cursor_->restore(position); }

 private:
  Meter& meter_;
  Meter::Account& account_;
  CursorPtr cursor_;
};

}  // namespace

bool is_read_by_lane(const Plan& plan, StageId stage, std::uint64_t lanes) {
  // How many cursors a lane has of each stage, where 2 stands for more, and for a shared sequence.
  std::vector<int> readers(plan.stages().size());
  readers[plan.spine()] = 1;
  for (StageId id = plan.spine(); id > stage; --id) {
    if (readers[id] > 0 && !takes_lane(plan, id, {0, lanes})) readers[id] = 2;
    for (const StageId input : plan[id].inputs) {
      readers[input] = std::min(2, readers[input] + readers[id]);
    }
  }
  return readers[stage] == 1;
}

Context Context::at(StageId stage) const {
  Context moved = *this;
  moved.stage_ = stage;
  moved.memo = nullptr;
  return moved;
}

CursorPtr Context::open() const {
  const Stage& stage = plan()[stage_];
  if (!takes_lane(plan(), stage_, lane)) {
    Context whole = *this;
    whole.lane = {};
    whole.quiet_ = quiet_ || lane.index != 0;
    return open_stride(*this, whole.open());
  }
  if (!stage.indexed && stage.traits().is<kind::Shard>()) return open_input();
  if (stage.indexed || joins_segment(stage)) return open_segment();
  if (stage.traits().is<kind::Expand>()) return open_expansion(*this);
  if (const auto* streamed = stage.find<Streamed>()) {
    return std::make_unique<MeteredCursor>(*this, streamed->open(*this));
  }
  // The planner turns batches into a stream where bad samples are skipped.
  throw std::invalid_argument(
      fmt::format("with on_error=\"skip\", batches have no fixed positions for {0} to choose. "
                  "Apply {0} to the pipe before its batch().",
                  stage.traits().name));
}

CursorPtr Context::open_input(std::size_t input) const {
  const Stage& stage = plan()[stage_];
  Context upstream = at(stage.inputs.at(input));
  // A stage that looks at positions must see its input in its own order.
  if (!traits().commutes_with(kWithFileOrder)) upstream.file_order.reset();
  if (traits().is<kind::Cache, kind::Shard>()) upstream.memo = memo;
  return upstream.open();
}

CursorPtr Context::open_segment() const {
  const Plan& plan = *run_->plan;
  StageId bottom = stage_;
  while (joins_segment(plan[bottom]) && takes_lane(plan, bottom, lane)) {
    bottom = plan[bottom].inputs[0];
  }
  CursorPtr feed =
      plan[bottom].indexed ? open_indexes(plan[bottom].traits().length, lane) : at(bottom).open();
  return engine::open_segment(*this, bottom, std::move(feed));
}

std::uint64_t Context::pass_key() const { return pass == 0 ? run_->key : derive(run_->key, pass); }

Task Context::task(StageId bottom) const {
  return {
      .top = stage_, .bottom = bottom, .key = pass_key(), .rank = run_->rank, .epoch = run_->epoch};
}

Call::Setting Context::call_setting() const {
  return engine::call_setting(plan(), stage_, pass_key(), run_->epoch, BufferPool::global());
}

std::uint64_t Context::key() const {
  const Call::Setting setting = call_setting();
  return derive(setting.key, setting.first_stream);
}

void Context::reject(const std::exception_ptr& error, const Origin& origin) const {
  const std::exception_ptr placed = blame(error, plan(), stage_, run_->rank, origin, {});
  throw_unless_skippable(placed);
  if (plan().options().skip_errors && is_paired(plan(), stage_)) {
    throw DataError::verbatim(message_of(placed) +
                              "\nIt cannot be skipped before a zip of streams, as every later pair "
                              "would shift. Move the stage that fails after the zip.");
  }
  if (!plan().options().skip_errors || counts()) run_->reject(placed);
}

void Context::count_dropped(std::uint64_t count) const {
  if (counts()) run_->dropped += count;
}

bool Context::may_read_ahead() const {
  return run_->rereads == 0 || std::ranges::all_of(plan().adjustables(), [&](StageId id) {
           return id >= stage_ || run_->lane_states.at({owner_, id})->allows_reading_ahead();
         });
}

Hold Context::hold(const char* remedy) const {
  std::string holder = "Stage " + traits().name;
  if (run_->lanes_here > 1) holder += fmt::format(", once in each of {} lanes,", run_->lanes_here);
  return Hold::needed(run_->budget, holder, remedy);
}

std::function<void(std::function<void()>)> Context::post() const {
  return [post = run_->post, meter = run_->meter, stage = stage_](std::function<void()> work) {
    post([work = std::move(work), meter, stage] {
      const double start = steady_seconds();
      work();
      meter->add_posted({.kind = Span::Kind::kPosted,
                         .stage = stage,
                         .thread = thread_number(),
                         .start = start,
                         .busy = steady_seconds() - start});
    });
  };
}

std::unique_lock<std::timed_mutex> Context::take_turn() const {
  if (run_->turn == nullptr) return {};
  const Meter::Wait waiting;
  return std::unique_lock(*run_->turn);
}

std::optional<Value> Context::apply(const Function& function, const Sample& sample) const {
  try {
    const auto turn = take_turn();
    const Waiting waiting(*this);
    const Call::Setting setting = call_setting();
    Call call(setting, sample.occurrence);
    Value result;
    function.enter([&] { result = function.apply(sample.value, call); });
    return result;
  } catch (...) {
    reject(std::current_exception(), sample.origin);
    return std::nullopt;
  }
}

Context::Waiting::Waiting(const Context& context) : flag_(context.run_->waiting_in) {
  if (flag_ == nullptr) return;
  outer_ = flag_->load(std::memory_order_relaxed);
  flag_->store(context.stage_, std::memory_order_relaxed);
}

Context::Waiting::~Waiting() {
  if (flag_ != nullptr) flag_->store(outer_, std::memory_order_relaxed);
}

}  // namespace feedline::engine
