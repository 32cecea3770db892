#include "stats/profile.h"

#include <algorithm>
#include <map>

#include "stats/advice.h"

namespace feedline::stats {
namespace {

/// Below this share of waiting, no stage is worth speeding up.
constexpr double kNegligibleWait = 0.05;

}  // namespace

std::string label_of(const engine::Stage& stage) {
  return stage.versioned && stage.fixed_order ? stage.traits().name + " (replayed)"
                                              : stage.traits().name;
}

Profile::Profile(engine::PlanPtr plan) : plan_(std::move(plan)), totals_(plan_->stages().size()) {}

void Profile::add(const engine::Span& span) {
  if (span.kind == engine::Span::Kind::kPeers) peers_waited_ += span.busy;
  if (span.stage >= totals_.size()) return;
  Totals& totals = totals_[span.stage];
  totals.samples += span.samples;
  (span.kind == engine::Span::Kind::kStalled ? totals.stalled : totals.busy) += span.busy;
  totals.waited += span.waited;
  if (span.kind == engine::Span::Kind::kCursor) {
    totals.serial += span.busy + span.waited;
  } else {
    first_task_at_ = std::min(first_task_at_, span.start);
  }
  if (span.fill >= 0) totals.fill.add(span.fill);
}

void Profile::add_step(double got, double asked, double now) {
  used_ += asked - got;
  if (steps_++ > 0) {
    waited_ += now - asked;
  } else {
    first_waited_ = now - (first_task_at_ < now ? std::max(asked, first_task_at_) : asked);
  }
}

double Profile::demand(const Totals& totals, const StageLocation& location) {
  const double spread = totals.busy / static_cast<double>(location.width);
  // Few files keep few threads busy, which shows in how long their cursor waits.
  return location.kind == StageLocation::Kind::kFiles ? std::max(spread, totals.serial) : spread;
}

/// Waits for storage overlap with each other and with work. So they count only as far as the
/// consumer has waited for longer than all the work explains.
Profile::StorageLoad Profile::storage_load(const ExecutorInfo& executors, double elapsed) const {
  const auto most = std::ranges::max_element(totals_, {}, &Totals::stalled);
  const auto stage = static_cast<engine::StageId>(most - totals_.begin());
  const StageLocation location = location_of(*plan_, stage, executors);
  if (location.kind == StageLocation::Kind::kFiles && most->stalled > most->busy) {
    return {stage, demand(*most, location) / elapsed};
  }
  double stalled = 0;
  double unexplained = elapsed;
  for (engine::StageId id = 0; id < totals_.size(); ++id) {
    const auto width = static_cast<double>(location_of(*plan_, id, executors).width);
    stalled += totals_[id].stalled / width;
    unexplained -= totals_[id].busy / width;
  }
  return {stage, std::min({stalled, unexplained, first_waited_ + waited_}) / elapsed};
}

void Profile::report(const ExecutorInfo& executors, Stats& stats) const {
  const double elapsed = std::max(first_waited_ + waited_ + used_, 1e-9);
  stats.wait_share = steps_ > 1 ? waited_ / std::max(waited_ + used_, 1e-9) : 0;
  stats.queue_fill = fill_.value();

  // The pipes in a replay buffer are many and alike, so stages of one name share a row.
  std::vector<engine::StageId> firsts;
  std::map<std::string, int> uses;
  for (engine::StageId id = 0; id < totals_.size(); ++id) {
    const engine::Stage& stage = (*plan_)[id];
    const StageLocation location = location_of(*plan_, id, executors);
    auto row = stage.versioned ? std::ranges::find(stats.stages, label_of(stage), &StageStats::name)
                               : stats.stages.end();
    if (row == stats.stages.end()) {
      std::string name = label_of(stage);
      if (const int number = ++uses[name]; number > 1) name += " #" + std::to_string(number);
      row = stats.stages.insert(row, {std::move(name), location.words});
      firsts.push_back(id);
    }
    const Totals& totals = totals_[id];
    row->samples += totals.samples;
    row->busy_seconds += totals.busy;
    row->wait_seconds += totals.waited + totals.stalled;
    row->load += demand(totals, location) / elapsed;
    if (totals.fill.count > 0) row->queue_fill = totals.fill.value();
    if (plan_->indexed() || id > plan_->spine()) row->queue_fill = stats.queue_fill;
  }
  if (steps_ == 0) return;

  const auto slowest = std::ranges::max_element(stats.stages, {}, &StageStats::load);
  // Work that was done ahead, as for the next epoch, can be more than the loop's own time.
  const double own_load = slowest->load;
  const StorageLoad storage = storage_load(executors, elapsed);
  for (StageStats& row : stats.stages) row.load /= std::max(own_load, 1.0);
  if (steps_ > 1 && stats.wait_share < kNegligibleWait && used_ > own_load * elapsed) {
    stats.bottleneck = "trainer";
    stats.advice = advice_for_trainer(*slowest);
  } else if (peers_waited_ > own_load * elapsed) {
    stats.bottleneck = "other ranks";
    stats.advice = advice_for_peers();
  } else if (storage.load > 0 && storage.load >= own_load) {
    stats.bottleneck = "storage";
    stats.advice = advice_for_storage(label_of((*plan_)[storage.stage]),
                                      location_of(*plan_, storage.stage, executors), executors);
  } else {
    const engine::StageId id = firsts[static_cast<std::size_t>(slowest - stats.stages.begin())];
    stats.bottleneck = slowest->name;
    stats.advice = advice_for_stage(*slowest, (*plan_)[id].traits(),
                                    location_of(*plan_, id, executors), executors);
    if (storage.load >= 2 * kNegligibleWait) {
      stats.advice += " " + note_on_storage(label_of((*plan_)[storage.stage]), storage.load);
    }
  }
}

}  // namespace feedline::stats
