#include "operators/block_cursor.h"

#include <algorithm>
#include <numeric>

namespace feedline::engine {

std::optional<Sample> BlockCursor::next() {
  if (!has_next()) return std::nullopt;
  Sample& sample = take();
  read_ahead(1);
  return std::move(sample);
}

bool BlockCursor::read(Samples& out, std::size_t most) {
  if (!has_next()) return false;
  most = std::min<std::size_t>(most, current_.size() - taken_);
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < most && bytes < kRunBytes; ++count) {
    bytes += out.emplace_back(std::move(take())).bytes();
  }
  read_ahead(count);
  return true;
}

bool BlockCursor::has_next() {
  while (taken_ >= current_.size()) {
    if (!next_block()) return false;
  }
  return true;
}

inline Sample& BlockCursor::take() {
  constexpr std::size_t kAhead = 16;
  if (taken_ + kAhead < order_.size()) {
    const Sample& later = current_[order_[taken_ + kAhead]];
    __builtin_prefetch(&later.value, 1);
    __builtin_prefetch(&later.receipt, 1);
  }
  Sample& sample = current_[order_[taken_++]];
  yielded_.add(sample);
  hold_.remove(sample.bytes());
  return sample;
}

/// Adds up to `count` samples to the coming block.
void BlockCursor::read_ahead(std::uint64_t count) {
  const std::uint64_t goal = coming_.size() + std::min(count, unit_ * units_ - coming_.size());
  try {
    while (!ended_ && coming_.size() < goal) {
      const std::size_t before = coming_.size();
      ended_ = !input_.read(coming_, goal - before);
      hold_.add(bytes_of(std::span(coming_).subspan(before)));
    }
  } catch (const OverBudget&) {
    throw;
  } catch (...) {
    // It belongs to the coming block, and waits for that.
    failure_ = std::current_exception();
    ended_ = true;
  }
}

bool BlockCursor::next_block() {
  const Rereading rereading(context_.run(), restored_ > 0, true);
  read_ahead(unit_ * units_);
  if (failure_) std::rethrow_exception(failure_);
  if (coming_.empty() && restored_ > 0) refuse_reread(context_.run(), context_.stage());
  if (coming_.empty()) return false;
  current_.swap(coming_);
  coming_.clear();
  current_mark_ = std::exchange(coming_mark_, input_.mark());
  taken_ = std::exchange(restored_, 0);
  Rng rng(derive(derive(context_.key(), context_.lane.index), coming_number_++));
  arrange(current_, rng);
  order_.resize(current_.size());
  std::iota(order_.begin(), order_.end(), 0);
  permute(order_, rng);
  hold_.set(bytes_of(current_));

  if (taken_ > current_.size()) refuse_reread(context_.run(), context_.stage());
  Retrace passed;
  for (const std::size_t index : std::span(order_).first(taken_)) {
    Sample& sample = current_[index];
    passed.add(sample);
    hold_.remove(sample.bytes());
    sample.value = {};
  }
  check_reread(context_.run(), context_.stage(), passed, std::exchange(expected_, Trail()));
  yielded_ = passed.trail();
  return true;
}

Value BlockCursor::save() const {
  if (taken_ < current_.size()) {
    return with_trail({unit_, coming_number_ - 1, taken_, current_mark_.encode()}, yielded_);
  }
  return with_trail({unit_, coming_number_, restored_, coming_mark_.encode()}, expected_);
}

void BlockCursor::restore(const Value& position) {
  const List& fields = fields_of(position, 4, 1);
  expected_ = trail_in(fields, 4);
  unit_ = count_of(fields[0]);
  if (unit_ == 0) throw StateError("the state is damaged: it gives a block no samples");
  coming_number_ = count_of(fields[1]);
  restored_ = count_of(fields[2]);
  coming_mark_ = Mark::decode(fields[3]);
  input_.restore(coming_mark_);
}

}  // namespace feedline::engine
