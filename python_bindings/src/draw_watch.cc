#include "draw_watch.h"

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "feedline/core/log.h"
#include "thread_activity.h"

namespace feedline::python {

nb::object generator_states() {
  static PackageAttribute states("_random", "global_states");
  return call_python([] { return states.get()(); });
}

std::string generators_moved_since(nb::handle states) {
  static PackageAttribute moved("_random", "moved_since");
  return call_python([&] { return nb::cast<std::string>(moved.get()(states)); });
}

void DrawWatch::run_task(const std::function<void()>& calls) {
  // Watching takes about a thousandth of the interval.
  constexpr std::chrono::milliseconds kInterval{200};
  constexpr int kOnCredit = 12;
  const Clock::time_point now = Clock::now();
  // An iterator that an exception destroys still releases its generators, in a task.
  if (PyErr_Occurred() != nullptr) return calls();
  if (warned_ || paid_at_ > now + kOnCredit * kInterval) return calls();
  paid_at_ = std::max(paid_at_, now) + kInterval;
  if (watch(calls)) calls_wanted_ = std::max(calls_wanted_, 1);
}

void DrawWatch::run_call(const std::function<void()>& call) {
  --calls_wanted_;
  if (watch(call) && retries_ > 0) {
    --retries_;
    ++calls_wanted_;
  }
}

bool DrawWatch::watch(const std::function<void()>& calls) {
  const InterferenceCheck interference;
  const nb::object states = generator_states();
  calls();
  const std::string moved = generators_moved_since(states);
  if (moved.empty() || warned_) return false;
  if (!interference.ruled_out()) return true;
  warned_ = true;
  calls_wanted_ = 0;
  warn(fmt::format(
      "stage {} draws from the global generator of {}. The loader does not seed that in this "
      "process, so the samples differ between runs and after a resume, and the draws disturb the "
      "trainer's own. {}",
      stage_, moved, remedy_));
  return false;
}

}  // namespace feedline::python
