#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/gates.h"
#include "feedline/pipes/internal/source_counter.h"
#include "loader/state/layout.h"
#include "loader/steps/bad_samples.h"
#include "loader/streams/iterable_watch.h"
#include "loader/streams/lane_exchange.h"

namespace feedline::loading {
namespace {

using schedule::Deal;
using End = schedule::LaneCount::End;

// A rank reads a window of steps for each round of messages. It grows from one step to these
// limits, which also bound what a resume reads again.
constexpr std::uint64_t kWindowSteps = 64;
constexpr std::uint64_t kWindowSamples = 8192;
constexpr std::uint64_t kWindowBytes = std::uint64_t{32} << 20U;

// A round costs some time for each lane. So a rank that has many lanes and no peers reads up to
// this many samples of each in a round, as long as that takes less than so many seconds for each
// lane.
constexpr std::uint64_t kManyLanes = 32;
constexpr std::uint64_t kLaneRun = 8;
constexpr double kLaneSeconds = 200e-6;

std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) { return (a + b - 1) / b; }

/// Works in rounds: it reads this rank's lanes, exchanges reports with the other ranks, and derives
/// every step that the reports determine.
class StreamSteps final : public StepSource {
 public:
  StreamSteps(engine::EpochRun run, const Layout& layout, const Position& start, Peers peers,
              const LoaderOptions& options)
      : run_(std::move(run)),
        pending_hold_(engine::Hold::ahead(run_.budget)),
        layout_(layout),
        rule_(layout.rule),
        position_(start),
        to_skip_(std::exchange(position_.skip_steps, 0)),
        progress_(*run_.plan, layout, start, run_.budget),
        skips_(static_cast<std::uint64_t>(options.max_errors), options.max_error_share),
        sources_(*run_.plan),
        live_(run_.plan->any(&engine::Traits::runs_reader)) {
    if (IterableWatch::is_needed(*run_.plan, layout, peers)) {
      watch_.emplace(run_, layout, peers, !layout.independent || to_skip_ == 0);
    }
    if (peers.channel != nullptr && !layout.independent)
      exchange_.emplace(std::move(peers), *run_.plan, layout);
    if (layout.independent) {
      position_.owner = {layout.rank, rule_.world};
      rule_.world = 1;
    }
    if (progress_.size() == layout.lanes) claimed_ = most_claimed(*run_.plan, layout.lanes);
    run_.reject = [this](const std::exception_ptr& error) {
      if (!run_.plan->options().skip_errors) raise_bad_sample(error);
      skips_.add(error, std::max(samples_read(), samples_expected_));
    };
    if (const engine::Length length = (*run_.plan)[layout.spine].traits().length; length.known()) {
      samples_expected_ = length.count / layout.rule.world;
    }
    if (run_.plan->exclusions()) {
      run_.gates = std::make_shared<engine::Gates>(
          run_.plan, engine::LaneRule{layout.lanes, start.version}, start.excluded_inside);
    }
    open_lanes();
    set_goals(false);
  }

  StepFacts next(engine::Task& task) override {
    for (; await_step() && to_skip_ > 0; --to_skip_) {
      take_pending();
      skips_.take();
    }
    const std::size_t first = task.samples.size();
    StepFacts facts = pending_.empty() ? finish() : deliver(task);
    if (facts.size > 0) check_surplus(facts.after.samples);
    facts.sources = sources_.count(std::span(task.samples).subspan(first, facts.valid), run_);
    std::tie(facts.skipped, facts.skip_messages) = skips_.take();
    facts.dropped += std::exchange(run_.dropped, 0);
    return facts;
  }

  bool ready() const override { return !pending_.empty() || (!exchange_ && !live_); }

  /// Reads at twice the pace of delivery, so that the next reports are out by mid-window.
  void work_ahead() override {
    if (!exchange_ || posted_ || outcome_ != Deal::Outcome::kUnknown) return;
    const std::uint64_t most = 2 * std::exchange(delivered_, 0) * step_quota_;
    bool reached = true;
    for (OwnLane& own : own_) {
      own.reader.read(own.goal, most);
      reached &= own.reader.reached(own.goal);
    }
    if (reached) post();
  }

 private:
  struct OwnLane {
    std::size_t index;  // in progress_
    LaneReader reader;
    LaneGoal goal{};
  };

  void open_lanes() {
    const auto lanes = progress_.positions();
    const auto is_own = [&](const LanePosition& lane) {
      return lane.lane % layout_.rule.world == layout_.rank;
    };
    run_.lanes_here = static_cast<std::uint64_t>(std::ranges::count_if(*lanes, is_own));
    run_.world = layout_.rule.world;
    for (const LanePosition& lane : *lanes) engine::note_anchors(run_, lane.mark.from);
    const std::size_t window_bytes = 2 * kWindowBytes / std::max<std::uint64_t>(run_.lanes_here, 1);
    for (std::size_t index = 0; index < lanes->size(); ++index) {
      const LanePosition& lane = (*lanes)[index];
      if (!is_own(lane)) continue;
      const engine::Context context(run_, layout_.spine, {lane.lane, layout_.lanes});
      own_.push_back({index, LaneReader(context, lane, window_bytes, layout_.splits)});
    }
  }

  /// Decides how far each own lane is read for the next round. Output does not depend on it.
  void set_goals(bool stuck) {
    const auto open = std::max<std::uint64_t>(
        1, std::ranges::count(progress_.counts(), End::kOpen, &schedule::LaneCount::end));
    step_quota_ = divide_up(rule_.full(), open);
    const std::uint64_t lookahead =
        exchange_ ? divide_up(rule_.lookahead() - rule_.full(), open) : 0;
    std::uint64_t quota = step_quota_;
    if (exchange_) {
      const std::uint64_t per_rank = std::min(kWindowSamples, kWindowBytes / (sample_bytes_ + 1));
      quota = std::clamp(per_rank * rule_.world / layout_.lanes, quota, window_ * quota);
      window_ = std::min(2 * window_, kWindowSteps);
    } else if (own_.size() > kManyLanes) {
      quota = std::max(quota, window_);
    }
    for (OwnLane& own : own_) {
      const schedule::LaneCount& count = progress_.counts()[own.index];
      const std::uint64_t first = (stuck ? count.known : count.taken) + lookahead;
      own.goal = {first + step_quota_, first + quota};
    }
  }

  void post() {
    reports_.clear();
    sample_bytes_ = 0;
    for (OwnLane& own : own_) {
      reports_.push_back(own.reader.report());
      if (exchange_) sample_bytes_ = std::max(sample_bytes_, own.reader.sample_bytes());
    }
    if (watch_) watch_->send();
    if (exchange_) exchange_->post(reports_, sample_bytes_);
    posted_ = true;
  }

  bool await_step() {
    while (pending_.empty() && outcome_ == Deal::Outcome::kUnknown) run_round();
    return !pending_.empty();
  }

  /// Lanes that share a source hold on to what the slowest has not read. So they take turns, and
  /// when memory is short, only the slowest read.
  void read_in_turns() {
    constexpr std::uint64_t kNone = ~std::uint64_t{0};
    for (;;) {
      std::uint64_t slowest = kNone;
      for (const OwnLane& own : own_) {
        if (!own.reader.reached(own.goal)) slowest = std::min(slowest, own.reader.known());
      }
      if (slowest == kNone) return;
      for (OwnLane& own : own_) {
        if (own.reader.known() == slowest || run_.budget->has_room()) own.reader.read(own.goal, 64);
      }
    }
  }

  void run_round() {
    run_.cancellation->check();
    if (!posted_) {
      const double start = engine::steady_seconds();
      read_in_turns();
      const double seconds = (engine::steady_seconds() - start) / static_cast<double>(own_.size());
      if (!exchange_) window_ = seconds < kLaneSeconds ? std::min(2 * window_, kLaneRun) : 1;
      post();
    }
    posted_ = false;
    for (std::size_t i = 0; i < own_.size(); ++i)
      progress_.record(own_[i].index, std::move(reports_[i]));
    if (exchange_) {
      const engine::Meter::Scope waiting(*run_.meter, run_.meter->account(engine::kNoStage));
      const std::uint64_t largest_quota = (kWindowSteps + 1) * rule_.lookahead();
      sample_bytes_ = std::max(sample_bytes_, exchange_->collect(progress_, largest_quota));
    }
    if (watch_) watch_->compare();

    Deal deal = next_deal();
    for (; deal.outcome == Deal::Outcome::kStep; deal = next_deal()) add_pending(deal);
    outcome_ = deal.outcome;
    failed_lane_ = deal.failed_lane;
    if (exchange_) exchange_->finish_round(pending_);
    for (PartialStep& step : pending_) {
      step.facts.bytes = std::min(progress_.size(), 2 * rule_.full()) * sizeof(LanePosition);
      step.facts.bytes += engine::bytes_of(step.samples);
      pending_hold_.add(step.facts.bytes);
    }
    set_goals(pending_.empty());
  }

  Deal next_deal() const {
    return layout_.splits ? schedule::deal_groups(rule_, progress_.counts(), progress_.sizes())
                          : schedule::deal_step(rule_, progress_.counts());
  }

  PartialStep take_pending() {
    PartialStep step = std::move(pending_.front());
    pending_.pop_front();
    pending_hold_.remove(step.facts.bytes);
    return step;
  }

  /// For a share of bad samples: the records of the sources, or else what was made of them.
  std::uint64_t samples_read() const {
    std::uint64_t made = skips_.count();
    for (const OwnLane& own : own_) made += progress_.counts()[own.index].known;
    return std::max(run_.records, made);
  }

  void add_pending(const Deal& deal) {
    PartialStep& step = pending_.emplace_back();
    step.places.reserve(rule_.batch);
    // Own lanes are evenly spaced in the deal, and most of very many give nothing to one step.
    for (std::size_t index = own_.empty() ? progress_.size() : own_[0].index;
         index < progress_.size(); index += rule_.world) {
      if (deal.counts[index] == 0) continue;
      OwnLane& own = own_[index / rule_.world];
      const std::uint64_t first = progress_.counts()[own.index].taken;
      if (deal.pieces.empty()) own.reader.take(deal.counts[index], step.samples);
      for (std::uint64_t i = first; step.places.size() < step.samples.size(); ++i) {
        step.places.push_back(i * layout_.lanes + progress_.lane(index));
      }
      for (std::size_t place = 0; place < deal.pieces.size(); ++place) {
        if (deal.pieces[place].lane != own.index) continue;
        step.add({place, own.reader.take(deal.pieces[place])});
      }
    }
    if (own_.size() > 1) step.sort_by_place();
    if (exchange_) exchange_->dispatch(deal.moves, step);

    progress_.take(deal);
    const std::uint64_t number = position_.batches + layout_.rank;
    for (const std::uint64_t count : deal.counts) position_.samples += count;
    position_.batches += layout_.rule.world;
    position_.lanes = progress_.positions();
    step.facts = {.after = position_, .number = number, .valid = step.samples.size()};
  }

  StepFacts deliver(engine::Task& task) {
    PartialStep step = take_pending();
    ++delivered_;
    StepFacts& facts = step.facts;
    if (facts.moved > 0) step.sort_by_place();
    facts.size = rule_.uneven == Uneven::kMask ? rule_.batch : facts.valid;
    facts.listed_places = std::move(step.places);
    facts.listed_places.resize(facts.valid);
    const std::size_t first = task.samples.size();
    if (first == 0) {
      task.samples = std::move(step.samples);
    } else {
      std::ranges::move(step.samples, std::back_inserter(task.samples));
    }
    for (std::size_t i = 0; task.samples.size() < first + facts.size; ++i) {
      engine::Sample repeat = task.samples[first + i];
      repeat.value = deep_copy(repeat.value);
      task.samples.push_back(std::move(repeat));
    }
    facts.provenance.reserve(facts.size);
    for (engine::Sample& sample : std::span(task.samples).subspan(first)) {
      facts.provenance.push_back({sample.origin, std::move(sample.lineage)});
    }
    return std::move(facts);
  }

  StepFacts finish() {
    if (outcome_ == Deal::Outcome::kFailed) throw_failure();
    const engine::Length length = run_.plan->length(layout_.lanes);
    if (layout_.rule.world > rule_.world && rule_.uneven != Uneven::kAllow) {
      throw UnevenError(fmt::format(
          "rank {} has run out of samples in an endless pipe, and ranks that do not communicate "
          "cannot share theirs. Give it a lane with data, or pass uneven=\"allow\".",
          layout_.rank));
    }
    StepFacts facts{.after = position_};
    facts.after.skip_steps = to_skip_;
    for (OwnLane& own : own_) {
      facts.dropped += own.reader.count_rest(!length.endless()) * run_.plan->samples_per_element();
    }
    if (layout_.rank == 0) facts.dropped += run_.plan->dropped_by_arithmetic();
    check_length();
    skips_.check_share(samples_read());
    return facts;
  }

  /// A loop that trusts the length never asks for more, so this looks for more at its last step.
  void check_surplus(std::uint64_t delivered) {
    if (!claimed_ || delivered < *claimed_ || (delivered == *claimed_ && !await_step())) return;
    throw DataError(
        fmt::format("set_length() is wrong: the pipe has more than {} samples", *claimed_));
  }

  void check_length() const {
    std::uint64_t total = 0;
    for (const schedule::LaneCount& count : progress_.counts()) {
      if (count.end != End::kDry) return;
      total += count.known;
    }
    if (progress_.size() == layout_.lanes) check_claimed_length(*run_.plan, layout_.lanes, total);
  }

  [[noreturn]] void throw_failure() const {
    for (const OwnLane& own : own_) {
      if (own.index == failed_lane_) std::rethrow_exception(own.reader.failure());
    }
    throw DistributedError(
        failure_of(static_cast<int>(failed_lane_ % rule_.world), progress_.failure(failed_lane_)));
  }

  engine::EpochRun run_;
  engine::Hold pending_hold_;
  Layout layout_;
  schedule::StepRule rule_;  // over the lanes in progress_
  Position position_;        // after the last pending step
  std::uint64_t to_skip_;
  LaneProgress progress_;
  SkipLog skips_;
  std::uint64_t samples_expected_ = 0;
  engine::SourceCounter sources_;
  bool live_;
  std::optional<std::uint64_t> claimed_;
  std::optional<LaneExchange> exchange_;
  std::optional<IterableWatch> watch_;
  std::deque<OwnLane> own_;

  std::vector<LaneReport> reports_;
  bool posted_ = false;
  std::uint64_t window_ = 1;
  std::uint64_t step_quota_ = 1;
  std::size_t sample_bytes_ = 0;
  std::uint64_t delivered_ = 0;

  std::deque<PartialStep> pending_;
  Deal::Outcome outcome_ = Deal::Outcome::kUnknown;  // of the step after the pending ones
  std::size_t failed_lane_ = 0;
};

}  // namespace

std::unique_ptr<StepSource> stream_steps(engine::EpochRun run, const Layout& layout,
                                         const Position& start, Peers peers,
                                         const LoaderOptions& options) {
  return std::make_unique<StreamSteps>(std::move(run), layout, start, std::move(peers), options);
}

}  // namespace feedline::loading
