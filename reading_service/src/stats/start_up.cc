#include "stats/start_up.h"

#include <algorithm>

namespace feedline::stats {

void ProfileAfterStartUp::add(engine::Span span) {
  const bool is_first = span.process != 0 && warm_.insert({span.process, span.stage}).second;
  if (is_first || span.start < started_up_at_) return;
  // A task waits before its start, and so perhaps during the start-up.
  if (span.kind != engine::Span::Kind::kCursor) {
    span.waited = std::min(span.waited, span.start - started_up_at_);
  }
  profile_.add(span);
  has_work_ = true;
}

void ProfileAfterStartUp::add_fill(double fill) {
  if (steps_ > 1) profile_.add_fill(fill);
}

void ProfileAfterStartUp::add_step(double got, double asked, double now) {
  if (++steps_ == 1) return;
  if (steps_ == 2) started_up_at_ = got = asked;
  profile_.add_step(got, asked, now);
}

}  // namespace feedline::stats
