#include <algorithm>
#include <deque>

#include "engine/cursors.h"
#include "engine/intake.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

bool only_maps(const Plan& plan, StageId top, StageId bottom) {
  for (StageId id = top; id != bottom; id = plan[id].inputs[0]) {
    if (plan[id].traits().is<kind::Filter>()) return false;
  }
  return true;
}

/// Keeps a window of chunks with the executor, and yields their results in order. Its position is
/// its input's, so it says nothing about chunk sizes or about what was read ahead.
class SegmentCursor final : public Cursor {
 public:
  SegmentCursor(const Context& context, StageId bottom, CursorPtr feed)
      : context_(context),
        bottom_(bottom),
        reads_(context.plan()[bottom].indexed),
        feed_(context.run(), context.stage(), std::move(feed)),
        window_(window_size(context)),
        intake_(context_) {}

  ~SegmentCursor() override { cancellation_->cancel(); }

  std::optional<Sample> next() override {
    for (;;) {
      while (taken_ < results_.size()) {
        Sample& sample = results_[taken_++];
        if (sample.good()) return std::move(sample);
        if (sample.error) context_.reject(sample.error, sample.origin);
      }
      if (!take_chunk()) return std::nullopt;
    }
  }

  std::uint64_t skip(std::uint64_t count) override {
    const bool idle = chunks_.empty() && taken_ == results_.size();
    if (!idle || !only_maps(context_.plan(), context_.stage(), bottom_)) {
      return Cursor::skip(count);
    }
    return feed_.skip(count);
  }

  Value save() const override {
    if (taken_ < results_.size()) return mark_in_results().encode();
    if (chunks_.empty()) return feed_.mark().encode();
    return (chunks_.front().mark ? *chunks_.front().mark : mark_in_results()).encode();
  }

  void restore(const Value& position) override { feed_.restore(Mark::decode(position)); }

 private:
  /// What does not travel with a sample to other processes.
  struct Kept {
    Makeup makeup{};
    Receipt receipt{};
  };

  struct Chunk {
    /// None for what the chunk before it has handed back.
    std::optional<Mark> mark{};
    /// Of its inputs, as far as they have any.
    std::vector<Kept> kept{};
    /// Set while it waits for memory.
    std::optional<Task> unsent{};
    Pending<Result> result{};
    /// The executor's, until the result is set.
    std::shared_ptr<Hold> hold{};
  };

  Budget& budget() const { return *context_.run().budget; }

  /// A result that has been moved out still has its occurrence and makeup.
  const Mark& mark_in_results() const {
    if (reads_) results_mark_ = {results_mark_.from, results_mark_.skip + taken_ - marked_};
    for (; !reads_ && marked_ < taken_; ++marked_) results_mark_.pass(results_[marked_]);
    marked_ = taken_;
    return results_mark_;
  }

  bool take_chunk() {
    const Meter::Scope measured_by_tasks(*context_.run().meter);
    const auto finished =
        std::ranges::count_if(chunks_, [](const Chunk& chunk) { return chunk.result.ready(); });
    const double fill = static_cast<double>(finished) /
                        static_cast<double>(std::max<std::size_t>(chunks_.size(), 1));
    results_hold_.reset();
    fill_window();
    if (chunks_.empty()) return false;

    Result result = chunks_.front().result.take(*context_.run().cancellation);
    context_.run().meter->add(result.spans, fill);
    if (result.error) std::rethrow_exception(result.error);
    Chunk chunk = std::move(chunks_.front());
    chunks_.pop_front();
    intake_.pace.record(result.samples.size(), result, chunk.hold->bytes());
    for (auto rest = result.rest.rbegin(); rest != result.rest.rend(); ++rest) {
      const auto hold = hold_for(bytes_of(rest->samples));
      chunks_.push_front({.unsent = std::move(*rest), .hold = hold});
    }
    begin_results(std::move(chunk), std::move(result.samples));
    return true;
  }

  void begin_results(Chunk chunk, Samples results) {
    if (chunk.mark) {
      results_mark_ = std::move(*chunk.mark);
      kept_ = std::move(chunk.kept);
      first_result_ = 0;
    } else {
      mark_in_results();
      first_result_ += results_.size();
    }
    results_ = std::move(results);
    results_hold_ = std::move(chunk.hold);
    taken_ = marked_ = 0;
    if (reads_ && context_.counts()) context_.run().records += results_.size();
    if (context_.memo != nullptr) {
      for (Sample& sample : results_) context_.memo->exchange(sample, context_.run().budget);
    }
    for (std::size_t i = 0; i < results_.size() && first_result_ + i < kept_.size(); ++i) {
      results_[i].makeup = kept_[first_result_ + i].makeup;
      results_[i].receipt = std::move(kept_[first_result_ + i].receipt);
    }
  }

  void fill_window() {
    const std::size_t window =
        context_.may_read_ahead() ? intake_.pace.in_flight(window_, context_.copies()) : 1;
    for (std::size_t place = 0; place < window; ++place) {
      if (place < chunks_.size() && !chunks_[place].unsent) continue;
      if (place > 0 && !budget().has_room(intake_.pace.bytes_for(intake_.pace.chunk()))) return;
      if (place < chunks_.size()) {
        resubmit(place);
      } else if (intake_.ended() ||
                 (intake_.slow() && place > 0 && chunks_.front().result.ready())) {
        return;
      } else {
        add_chunk();
      }
    }
  }

  void resubmit(std::size_t place) {
    Task& rest = *chunks_[place].unsent;
    Task part = rest.take_front(std::min<std::size_t>(intake_.pace.chunk(), rest.size()));
    Task task = context_.task(part.bottom);
    task.refs = std::move(part.refs);
    task.samples = std::move(part.samples);
    if (rest.size() > 0) {
      chunks_[place].hold->set(bytes_of(rest.samples));
      chunks_.emplace(chunks_.begin() + static_cast<std::ptrdiff_t>(place));
    }
    chunks_[place].unsent.reset();
    submit(std::move(task), chunks_[place]);
  }

  void add_chunk() {
    context_.run().cancellation->check();
    Chunk chunk{feed_.mark()};
    Task task = context_.task(bottom_);
    const std::exception_ptr failure =
        intake_.gather([&] { return feed_.next(); },
                       [&](Sample&& sample) { add_input(std::move(sample), task, chunk.kept); });
    const Mark end = chunk.mark->plus(task.size());
    if (task.size() > 0) submit(std::move(task), chunks_.emplace_back(std::move(chunk)));
    if (failure) chunks_.emplace_back(Chunk{end}).result.set({.error = failure});
  }

  void submit(Task task, Chunk& chunk) {
    task.cancellation = cancellation_;
    task.allowance = Allowance::of(context_.run().budget, &chunk != &chunks_.front());
    chunk.hold = hold_for(std::max(bytes_of(task.samples), intake_.pace.bytes_for(task.size())));
    context_.run().executor->submit(std::move(task),
                                    [result = chunk.result, hold = chunk.hold](Result done) {
                                      hold->set(bytes_of(done.samples));
                                      result.set(std::move(done));
                                    });
  }

  std::shared_ptr<Hold> hold_for(std::size_t bytes) const {
    return std::make_shared<Hold>(Hold::ahead(context_.run().budget, bytes));
  }

  void add_input(Sample&& sample, Task& task, std::vector<Kept>& kept) const {
    if (reads_) return task.refs.push_back({static_cast<std::uint64_t>(sample.value.as_int())});
    if (!sample.makeup.empty() || !sample.receipt.empty()) {
      kept.resize(task.samples.size());
      kept.push_back({sample.makeup, std::move(sample.receipt)});
    }
    if (context_.memo != nullptr && context_.memo->has(sample)) {
      sample = {.occurrence = sample.occurrence,
                .origin = sample.origin,
                .dropped = true,
                .lineage = std::move(sample.lineage)};
    }
    task.samples.push_back(std::move(sample));
  }

  Context context_;
  StageId bottom_;
  bool reads_;  // whether the feed yields indexes
  Input feed_;
  std::size_t window_;
  Intake intake_;
  CancellationPtr cancellation_ = std::make_shared<Cancellation>();
  std::deque<Chunk> chunks_;

  // The results that are being yielded.
  Samples results_;
  std::shared_ptr<Hold> results_hold_;
  std::size_t taken_ = 0;
  std::vector<Kept> kept_;
  std::size_t first_result_ = 0;  // in kept_
  mutable Mark results_mark_;
  mutable std::size_t marked_ = 0;
};

}  // namespace

std::size_t window_size(const Context& context) {
  const std::size_t parallelism = context.run().executor->capacity().parallelism;
  if (parallelism == 0) return 1;
  return std::max<std::size_t>(2, 3 * parallelism / std::max<std::size_t>(1, context.copies()));
}

CursorPtr open_segment(const Context& context, StageId bottom, CursorPtr feed) {
  return std::make_unique<SegmentCursor>(context, bottom, std::move(feed));
}

}  // namespace feedline::engine
