#pragma once

#include <algorithm>
#include <cmath>

#include "feedline/core/random.h"
#include "feedline/pipes/vision.h"

/// The standard library's distributions differ between vendors.
namespace feedline::vision {

inline double uniform_in(Range range, Rng& rng) { return rng.uniform(range[0], range[1]); }

/// Rounds as Python does: a half goes to the even side.
inline int rounded(double x) {
  return static_cast<int>(std::nearbyint(std::clamp<double>(x, -(1 << 30), 1 << 30)));
}

/// Standard normal numbers, by Marsaglia's polar method.
class NormalNumbers {
 public:
  explicit NormalNumbers(Rng& rng) : rng_(rng) {}

  double operator()() {
    if (has_spare_) {
      has_spare_ = false;
      return spare_;
    }
    while (true) {
      const double x = rng_.uniform(-1, 1);
      const double y = rng_.uniform(-1, 1);
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double scale = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * scale;
      has_spare_ = true;
      return x * scale;
    }
  }

 private:
  Rng& rng_;
  double spare_ = 0;
  bool has_spare_ = false;
};

/// The logarithm of a gamma variate, by Marsaglia and Tsang's method. For a small `shape`, the
/// variate itself is often too small for a double.
inline double log_gamma_variate(double shape, Rng& rng) {
  NormalNumbers normal(rng);
  const double d = shape + 2.0 / 3;  // for a shape that is greater by one
  while (true) {
    const double x = normal();
    const double root = 1 + x / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && std::log(1 - rng.uniform()) < x * x / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + std::log(1 - rng.uniform()) / shape;
    }
  }
}

/// A draw from Beta(alpha, alpha).
inline double symmetric_beta(double alpha, Rng& rng) {
  const double first = log_gamma_variate(alpha, rng);
  return 1 / (1 + std::exp(log_gamma_variate(alpha, rng) - first));
}

}  // namespace feedline::vision
