#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace feedline::engine {

/// Draws positions in proportion to their weights. Thread-safe.
struct WeightedDraws {
  virtual ~WeightedDraws() = default;

  /// Draw `number` of the series that `key` names. It depends on nothing else.
  virtual std::uint64_t draw(std::uint64_t key, std::uint64_t number) const = 0;
};

/// In both, `weights` are from 0 to 1, and some are above 0.
std::shared_ptr<const WeightedDraws> with_replacement(std::vector<double> weights);

/// A series has `count` draws, and at least as many weights must be above 0. Its first draw costs a
/// pass over the weights.
std::shared_ptr<const WeightedDraws> without_replacement(std::vector<double> weights,
                                                         std::uint64_t count);

}  // namespace feedline::engine
