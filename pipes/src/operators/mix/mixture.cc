#include "operators/mix/mixture.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

Value encode_weights(const MixPhase& phase) {
  return List(phase.weights.begin(), phase.weights.end());
}

std::vector<double> decode_weights(const List& fields) {
  std::vector<double> weights;
  double total = 0;
  for (const Value& field : fields) {
    weights.push_back(field.is(Value::Kind::kFloat) ? field.as_float() : -1);
    total += weights.back();
    if (weights.back() < 0 || !std::isfinite(total)) {
      throw StateError("the state is damaged: a weight of mix is impossible");
    }
  }
  return weights;
}

}  // namespace

const std::vector<double>& Mixture::weights_at(std::uint64_t draws) const {
  std::size_t phase = phases.size() - 1;
  while (std::cmp_less(draws, phases[phase].draws)) --phase;
  return phases[phase].weights;
}

bool Mixture::uses(std::size_t source) const {
  return std::ranges::any_of(phases, [&](const MixPhase& phase) {
    return source < phase.weights.size() && phase.weights[source] > 0;
  });
}

std::size_t Mixture::find(const std::string& name) const {
  return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
}

Mixture Mixture::arranged(const std::vector<std::string>& order) const {
  if (order == names) return *this;
  Mixture result{.names = order};
  for (const MixPhase& phase : phases) {
    std::vector<double>& weights = result.phases.emplace_back(MixPhase{phase.draws}).weights;
    for (const std::string& name : order) {
      weights.push_back(find(name) < names.size() ? phase.weights[find(name)] : 0);
    }
  }
  return result;
}

Value Mixture::encode() const {
  if (names.empty() && phases.size() == 1) return encode_weights(phases[0]);
  List encoded{encode_weights(phases[0]), List(names.begin(), names.end())};
  for (const MixPhase& phase : std::span(phases).subspan(1)) {
    encoded.emplace_back(List{phase.draws, encode_weights(phase)});
  }
  return encoded;
}

Mixture Mixture::decode(const Value& encoded) {
  constexpr std::size_t kAny = std::size_t{1} << 32U;
  const List& fields = fields_of(encoded, 1, kAny);
  if (!fields[0].is_sequence()) return {{{0, decode_weights(fields)}}};
  const std::size_t sources = fields[0].as_list().size();
  Mixture mixture{{{0, decode_weights(fields[0].as_list())}}};
  for (const Value& name : fields_of(fields_of(encoded, 2, kAny)[1], 0, sources)) {
    if (name.is(Value::Kind::kStr)) mixture.names.emplace_back(name.as_str());
  }
  if (!mixture.names.empty() && mixture.names.size() != sources) {
    throw StateError("the state is damaged: a source of mix has no name");
  }
  for (const Value& entry : std::span(fields).subspan(2)) {
    const List& phase = fields_of(entry, 2);
    mixture.phases.push_back({static_cast<std::int64_t>(count_of(phase[0])),
                              decode_weights(fields_of(phase[1], sources))});
  }
  return mixture;
}

}  // namespace feedline::engine
