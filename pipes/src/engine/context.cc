#include <fmt/format.h>

#include <algorithm>

#include "engine/cursors.h"
#include "engine/stalls.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/internal/dealing.h"
#include "feedline/pipes/internal/gates.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {
namespace {

/// Whether a later stage pairs this one's samples with another stream's.
bool is_paired(const Plan& plan, StageId id) {
  return std::ranges::any_of(plan.after(id, plan.root()), [&](StageId later) {
    return plan[later].traits().relation == Relation::kPairs;
  });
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

  bool read(Samples& out, std::size_t most) override {
    const Meter::Scope scope(meter_, account_);
    const std::size_t before = out.size();
    const bool goes_on = cursor_->read(out, most);
    account_.samples += out.size() - before;
    return goes_on;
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

Context Context::at(StageId stage) const {
  Context moved = *this;
  moved.stage_ = stage;
  moved.memo = nullptr;
  return moved;
}

Context Context::whole(std::uint64_t owner) const {
  Context all = *this;
  all.lane = {};
  all.owner_ = owner;
  all.quiet_ = quiet_ || (all.copies() == 1 ? owner % run_->world : owner) != 0;
  return all;
}

CursorPtr Context::open() const {
  const Stage& stage = plan()[stage_];
  if (!takes_lane(plan(), stage_, {lane.count, run_->version})) return open_stride(*this);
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
  CursorPtr cursor = upstream.open();
  if (traits().is<kind::Blend>()) return RecordNames::name_branch(*this, input, std::move(cursor));
  return run_->gates ? run_->gates->guard_input(*this, std::move(cursor)) : std::move(cursor);
}

CursorPtr Context::open_segment() const {
  const Plan& plan = *run_->plan;
  StageId bottom = stage_;
  while (joins_segment(plan[bottom]) && takes_lane(plan, bottom, {lane.count, run_->version})) {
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
  if (run_->gates && run_->gates->forgives(*this, origin)) return count_dropped(1);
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
  if (run_->rereads > 0 && run_->gates && !run_->gates->allows_reading_ahead(*this)) return false;
  return run_->rereads == 0 || std::ranges::all_of(plan().adjustables(), [&](StageId id) {
           return id >= stage_ || run_->lane_states.at({owner_, id})->allows_reading_ahead();
         });
}

Hold Context::hold(const char* remedy) const {
  std::string holder = "Stage " + traits().name;
  if (copies() > 1) holder += fmt::format(", once in each of {} lanes,", copies());
  return Hold::needed(run_->budget, holder, remedy);
}

std::function<void(std::function<void()>)> Context::post() const {
  return [post = run_->post, meter = run_->meter, stage = stage_](std::function<void()> work) {
    post([work = std::move(work), meter, stage] {
      Span span{.kind = Span::Kind::kPosted,
                .stage = stage,
                .thread = thread_number(),
                .start = steady_seconds()};
      const io::Stalled before = io::Stalled::so_far();
      work();
      span.busy = steady_seconds() - span.start;
      const Span stalled = split_off_stalls(span, before);
      meter->add_posted(span);
      if (stalled.busy > 0) meter->add_posted(stalled);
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
