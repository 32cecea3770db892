#include "operators/mix/weight_history.h"

#include <algorithm>
#include <cmath>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {

void WeightHistory::retire(Weights weights) {
  if (!undecided()) eras_.push_back({std::move(weights)});
}

const WeightHistory::Weights* WeightHistory::at(Draw draw, bool again) {
  asked_ = std::max(asked_, {draw.first, draw.second + 1});
  for (Era& era : eras_) {
    if (!era.end && !again) era.end = draw;
    if (!era.end || draw < *era.end) return &era.weights;
  }
  return nullptr;
}

void WeightHistory::extend(const Weights& weights, Draw end) {
  if (!empty() && eras_.back().end >= end) return;
  if (empty() || eras_.back().weights != weights) eras_.push_back({weights});
  eras_.back().end = end;
}

WeightHistory::Draw WeightHistory::reached() const {
  return empty() ? asked_ : std::max(asked_, eras_.back().end.value_or(asked_));
}

void WeightHistory::forget_before(Draw draw) {
  std::erase_if(eras_, [&](const Era& era) { return era.end && *era.end <= draw; });
}

List WeightHistory::encode() const {
  List encoded;
  for (const Era& era : eras_) {
    encoded.emplace_back(List{encode_weights(era.weights),
                              era.end ? Value(List{era.end->first, era.end->second}) : Value()});
  }
  return encoded;
}

WeightHistory WeightHistory::decode(const List& encoded, std::size_t sources) {
  WeightHistory history;
  for (const Value& entry : encoded) {
    const List& fields = fields_of(entry, 2);
    Era& era = history.eras_.emplace_back(Era{decode_weights(fields[0], sources)});
    if (fields[1].is_none()) continue;
    const List& end = fields_of(fields[1], 2);
    era.end = {count_of(end[0]), count_of(end[1])};
  }
  return history;
}

Value WeightHistory::encode_weights(const Weights& weights) {
  return List(weights.begin(), weights.end());
}

WeightHistory::Weights WeightHistory::decode_weights(const Value& encoded, std::size_t sources) {
  Weights weights;
  double total = 0;
  for (const Value& field : fields_of(encoded, sources)) {
    weights.push_back(field.as_float());
    total += weights.back();
    if (weights.back() < 0 || !std::isfinite(total)) {
      throw StateError("the state is damaged: a weight of mix is impossible");
    }
  }
  return weights;
}

}  // namespace feedline::engine
