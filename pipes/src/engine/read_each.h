#pragma once

#include <any>
#include <cstddef>
#include <utility>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

/// `TaskContext::each` for a stage that mostly reads files: it sets each good sample's value to
/// `read(its index)`. Once that waits for storage, helper threads call `read_early` for the samples
/// that follow. That gives the same value, but must be thread-safe and leave `samples` as they are,
/// since its result may never be used.
template <class Read, class ReadEarly>
void read_each(const TaskContext& context, Samples& samples, const Column& column, const Read& read,
               const ReadEarly& read_early) {
  const io::InterruptScope scope([&] { context.check_cancelled(); });
  io::Overlap overlap({.count = samples.size(),
                       .read = [&](std::size_t i) { return std::any(Value(read_early(i))); },
                       .wanted = [&](std::size_t i) { return samples[i].good(); },
                       .room = context.allowance().pause_at / 4});
  context.each(samples, column, [&](Sample& sample, std::size_t i) {
    std::any early = overlap.take(i);
    sample.value = early.has_value() ? std::any_cast<Value>(std::move(early)) : read(i);
  });
}

}  // namespace feedline::engine
