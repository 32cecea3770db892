#include <thread>

#include "boxes.h"

namespace feedline {

LazyRow::LazyRow(RecordBatchPtr batch, std::uint32_t number, std::size_t footprint)
    : Fields(Dict()), number_(number), footprint_(footprint), batch_(std::move(batch)) {
  is_row = true;
}

Value LazyRow::make(RecordBatchPtr batch, std::uint32_t number, std::size_t footprint) {
  Value row;
  row.slot_.box = new LazyRow(std::move(batch), number, footprint);
  row.kind_ = Value::Kind::kDict;
  return row;
}

bool LazyRow::lock() noexcept {
  for (State seen = state_.load(std::memory_order_acquire); seen != State::kMade;) {
    if (seen == State::kLocked) std::this_thread::yield();
    seen = State::kInBatch;
    if (state_.compare_exchange_weak(seen, State::kLocked, std::memory_order_acquire)) return true;
  }
  return false;
}

void LazyRow::make_fields(std::size_t one_in) {
  constexpr std::size_t kMostExcess = 2;
  if (!lock()) return;
  const bool is_needed = one_in > kMostExcess * footprint_ / batch_->stored_bytes(footprint_);
  const RecordBatchPtr batch = is_needed ? batch_ : nullptr;
  unlock(State::kInBatch);
  if (!is_needed) return;
  Dict fields = batch->fields(number_);
  if (!lock()) return;
  contents = std::move(fields);
  batch_.reset();
  unlock(State::kMade);
}

}  // namespace feedline
