#include "operators/sample/weighted_draws.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <list>
#include <mutex>
#include <numbers>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "feedline/core/internal/fork.h"
#include "feedline/core/random.h"

namespace feedline::engine {
namespace {

class WithReplacement final : public WeightedDraws {
 public:
  explicit WithReplacement(std::vector<double> weights) : sums_(std::move(weights)) {
    std::partial_sum(sums_.begin(), sums_.end(), sums_.begin());
  }

  /// The point is below the total, so the first sum above it is that of a weight above 0.
  std::uint64_t draw(std::uint64_t key, std::uint64_t number) const override {
    const double point = Rng(derive(key, number)).uniform() * sums_.back();
    return static_cast<std::uint64_t>(std::ranges::upper_bound(sums_, point) - sums_.begin());
  }

 private:
  std::vector<double> sums_;
};

/// `std::log` may differ in its last bit between the machines of one job, and their orders would
/// too.
double portable_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 15; odd > 0; odd -= 2) series = series * (ratio * ratio) + 1.0 / odd;
  return 2 * ratio * series + exponent * std::numbers::ln2;
}

/// Each position waits for an exponential time whose rate is its weight, and they are drawn as they
/// arrive (Efraimidis and Spirakis, 2006).
class WithoutReplacement final : public WeightedDraws {
 public:
  WithoutReplacement(std::vector<double> weights, std::uint64_t count)
      : weights_(std::move(weights)), count_(count) {}

  std::uint64_t draw(std::uint64_t key, std::uint64_t number) const override {
    const std::lock_guard lock(mutex_);
    const auto kept = std::ranges::find(series_, key, &Series::key);
    if (kept != series_.end()) {
      series_.splice(series_.begin(), series_, kept);
    } else {
      make_room(key);
      series_.push_front({key, first_arrivals(key)});
    }
    return series_.front().positions[number];
  }

 private:
  struct Series {
    std::uint64_t key;
    std::vector<std::uint64_t> positions;
  };

  static constexpr std::size_t kMostRemembered = 4096;

  /// More are kept only if one is asked for again, as when a shuffle mixes the passes of a cycle.
  void make_room(std::uint64_t key) const {
    if (evicted_.erase(key) > 0) ++capacity_;
    if (series_.size() < capacity_) return;
    if (evicted_.size() == kMostRemembered) evicted_.clear();
    evicted_.insert(series_.back().key);
    series_.pop_back();
  }

  std::vector<std::uint64_t> first_arrivals(std::uint64_t key) const {
    std::vector<std::pair<double, std::uint64_t>> arrivals;
    arrivals.reserve(std::min<std::uint64_t>(2 * count_, weights_.size()));
    double latest = std::numeric_limits<double>::infinity();
    const auto keep_first = [&] {
      const auto last = arrivals.begin() + static_cast<std::ptrdiff_t>(count_ - 1);
      std::ranges::nth_element(arrivals, last);
      latest = last->first;
      arrivals.resize(count_);
    };
    Rng rng(key);
    for (std::uint64_t position = 0; position < weights_.size(); ++position) {
      const double chance = rng.uniform();
      // The time is at least chance / weight, which rules out most positions of a short series.
      if (weights_[position] == 0 || chance > 2 * latest * weights_[position]) continue;
      arrivals.emplace_back(-portable_log(1 - chance) / weights_[position], position);
      if (arrivals.size() == 2 * count_) keep_first();
    }
    keep_first();
    std::ranges::sort(arrivals);
    std::vector<std::uint64_t> positions(count_);
    std::ranges::transform(arrivals, positions.begin(), [](auto both) { return both.second; });
    return positions;
  }

  std::vector<double> weights_;
  std::uint64_t count_;

  mutable ForkSafeMutex mutex_;       // guards what follows
  mutable std::list<Series> series_;  // the one that was used last comes first
  mutable std::size_t capacity_ = 2;
  mutable std::unordered_set<std::uint64_t> evicted_;
};

}  // namespace

std::shared_ptr<const WeightedDraws> with_replacement(std::vector<double> weights) {
  return std::make_shared<WithReplacement>(std::move(weights));
}

std::shared_ptr<const WeightedDraws> without_replacement(std::vector<double> weights,
                                                         std::uint64_t count) {
  return std::make_shared<WithoutReplacement>(std::move(weights), count);
}

}  // namespace feedline::engine
