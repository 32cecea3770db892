#pragma once

#include "feedline/io/internal/storage_wait.h"
#include "feedline/pipes/internal/span.h"

namespace feedline::engine {

/// Takes what this thread has waited since `before` out of the busy time of `work`, which has just
/// ended. Returns its waits for storage as one span before it, whose `busy` is 0 if there were
/// none.
inline Span split_off_stalls(Span& work, const io::Stalled& before) {
  const io::Stalled now = io::Stalled::so_far();
  const double for_core = now.for_core - before.for_core;
  const Span stalled{.kind = Span::Kind::kStalled,
                     .stage = work.stage,
                     .thread = work.thread,
                     .start = work.start,
                     .busy = now.for_storage - before.for_storage};
  work.start += stalled.busy + for_core;
  work.busy -= stalled.busy + for_core;
  work.waited += for_core;
  return stalled;
}

}  // namespace feedline::engine
