#include "stats/recorder.h"

namespace feedline::stats {

void Recorder::set_plan(engine::PlanPtr plan) {
  const std::lock_guard lock(mutex_);
  plan_ = std::move(plan);
  profile_ = Profile(plan_);
  later_ = ProfileAfterStartUp(plan_);
}

void Recorder::add(const Measurements& measurements) {
  if (measurements.spans.empty() && measurements.fill < 0) return;
  const std::lock_guard lock(mutex_);
  for (const engine::Span& span : measurements.spans) {
    profile_.add(span);
    later_.add(span);
  }
  if (measurements.fill >= 0) {
    profile_.add_fill(measurements.fill);
    later_.add_fill(measurements.fill);
  }
  if (trace_) trace_->add(*plan_, measurements.spans);
}

void Recorder::add_step(double asked, bool is_first) {
  const double now = engine::steady_seconds();
  const std::lock_guard lock(mutex_);
  const double got = is_first ? asked : got_at_;
  got_at_ = now;
  elapsed_ += now - got;
  waited_ += now - asked;
  profile_.add_step(got, asked, now);
  later_.add_step(got, asked, now);
  if (trace_) trace_->add_step(steps_, got, asked, now);
  ++steps_;
}

void Recorder::report(const schedule::ExecutorInfo& executors, Stats& stats) const {
  const std::lock_guard lock(mutex_);
  stats.elapsed_seconds = elapsed_;
  stats.wait_seconds = waited_;
  if (const Profile* later = later_.get()) {
    auto copy = std::make_shared<Stats>(stats);
    later->report(executors, *copy);
    stats.after_start_up = std::move(copy);
  }
  profile_.report(executors, stats);
}

void Recorder::start_trace(const std::string& path, int rank) {
  stop_trace();
  auto trace = std::make_unique<Trace>(path, rank);
  const std::lock_guard lock(mutex_);
  trace_ = std::move(trace);
}

void Recorder::stop_trace() {
  const std::lock_guard lock(mutex_);
  if (const auto trace = std::move(trace_)) trace->close();
}

}  // namespace feedline::stats
