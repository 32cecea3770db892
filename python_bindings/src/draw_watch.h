#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "interpreter.h"

namespace feedline::python {

/// The state of each global generator that is loaded, by its library's name. Needs the GIL.
nb::object generator_states();

/// The libraries whose generators have moved since `states`, in words. Needs the GIL.
std::string generators_moved_since(nb::handle states);

/// Warns once if a stage draws from a global generator. It compares their states around some of the
/// stage's calls, and believes a change only if no other code ran meanwhile. Needs the GIL.
class DrawWatch {
 public:
  /// The warning is "stage `stage` draws from ...", and ends in `remedy`.
  DrawWatch(std::string stage, const char* remedy) : stage_(std::move(stage)), remedy_(remedy) {}

  /// Runs a task's calls, and watches them unless many tasks were watched recently.
  void run_task(const std::function<void()>& calls);

  /// Whether the next call is to go through `run_call`. Other threads are less likely to run during
  /// one call than during a task.
  bool wants_call() const noexcept { return calls_wanted_ > 0; }
  void run_call(const std::function<void()>& call);

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns whether a generator has moved, and it is not known by whom.
  bool watch(const std::function<void()>& calls);

  std::string stage_;
  const char* remedy_;
  bool warned_ = false;
  int calls_wanted_ = 4;
  /// How many more calls may be watched because other code ran during one.
  int retries_ = 100;
  /// For the rate limit: each watched task moves it one interval into the future.
  Clock::time_point paid_at_{};
};

}  // namespace feedline::python
