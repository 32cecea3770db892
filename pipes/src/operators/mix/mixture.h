#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// The settings of a mix.
struct Mixture {
  /// The weights for the draw that follows `draws` others in all lanes.
  const std::vector<double>& weights_at(std::uint64_t draws) const;

  /// Whether any phase draws from that source.
  bool uses(std::size_t source) const;

  /// The place of a name, or the number of names.
  std::size_t find(const std::string& name) const;

  /// The same for the sources that `order` names. Those that it lacks get no weight.
  Mixture arranged(const std::vector<std::string>& order) const;

  /// As plain JSON data: the first weights, the names, and the later phases. A state of version 1
  /// has only those weights. Decoding takes either, and throws StateError.
  Value encode() const;
  static Mixture decode(const Value& encoded);

  /// The first starts at draw 0, and the others follow in order.
  std::vector<MixPhase> phases{};
  /// One for each weight, or none.
  std::vector<std::string> names{};
};

}  // namespace feedline::engine
