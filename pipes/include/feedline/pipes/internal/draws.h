#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "feedline/pipes/internal/plan.h"

// What the engine learns of the random numbers that functions draw, and what it does about them.

namespace feedline::engine {

/// How often code on this thread has asked for a sample's own generator.
std::uint64_t draws_so_far() noexcept;

/// A run of a pipe without a loader, as by `pipe[i]`. That is always epoch 0, so inside another
/// pipe's function its random choices never change, which draws one warning for each such pipe.
class FixedRun {
 public:
  /// Whether this thread is inside one.
  static bool active() noexcept;

  /// Runs `read`, which computes samples of `pipe` on this thread. `plan` is that of `pipe`.
  static void run(const Pipe& pipe, const Plan& plan, const std::function<void()>& read);
};

/// While it exists, this thread calls no function for several samples at once, so that the sample
/// which ends the process can be named.
class OneByOne {
 public:
  explicit OneByOne(bool wanted) noexcept : outer_(std::exchange(flag(), wanted)) {}
  ~OneByOne() { flag() = outer_; }
  OneByOne(const OneByOne&) = delete;
  OneByOne& operator=(const OneByOne&) = delete;

  static bool wanted() noexcept { return flag(); }

 private:
  static bool& flag() noexcept;

  bool outer_;
};

}  // namespace feedline::engine
