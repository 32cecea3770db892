#include "stats/recorder.h"

#include <algorithm>

namespace feedline::stats {

void Recorder::AfterStartUp::add(engine::Span span) {
  const bool is_first = span.process != 0 && warm.insert({span.process, span.stage}).second;
  if (is_first || span.start < began_at) return;
  // A task waits before its start, and so perhaps during the start-up.
  if (span.kind != engine::Span::Kind::kCursor) {
    span.waited = std::min(span.waited, span.start - began_at);
  }
  profile.add(span);
  has_work = true;
}

void Recorder::set_plan(const engine::PlanPtr& plan) {
  const std::lock_guard lock(mutex_);
  profile_ = Profile(plan);
  later_ = {Profile(plan)};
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
    if (later_.steps > 1) later_.profile.add_fill(measurements.fill);
  }
  if (trace_) trace_->add(profile_.plan(), measurements.spans);
}

void Recorder::add_step(double asked, bool is_first) {
  const double now = engine::steady_seconds();
  const std::lock_guard lock(mutex_);
  const double got = is_first ? asked : got_at_;
  got_at_ = now;
  elapsed_ += now - got;
  waited_ += now - asked;
  profile_.add_step(got, asked, now);
  if (++later_.steps == 2) later_.began_at = asked;
  if (later_.steps > 1) later_.profile.add_step(later_.steps == 2 ? asked : got, asked, now);
  if (trace_) trace_->add_step(steps_, got, asked, now);
  ++steps_;
}

void Recorder::report(const schedule::ExecutorInfo& executors, Stats& stats) const {
  const std::lock_guard lock(mutex_);
  stats.elapsed_seconds = elapsed_;
  stats.wait_seconds = waited_;
  if (later_.has_work) {
    auto copy = std::make_shared<Stats>(stats);
    later_.profile.report(executors, *copy);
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
