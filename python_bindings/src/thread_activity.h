#pragma once

#include <cstdint>
#include <ctime>
#include <vector>

// Tracks which threads run Python code, and for which stage, so that DrawWatch blames the right
// one for a draw from a global generator. Everything here but `RunningFor` needs the GIL.

namespace feedline::python {

/// This thread is about to run Python code, or to run none but signal handlers for a while.
void note_running();
void note_parked();

/// While it exists, this thread's Python code runs for `owner`. The outermost one counts.
class RunningFor {
 public:
  explicit RunningFor(const void* owner) noexcept;
  ~RunningFor();
  RunningFor(const RunningFor&) = delete;
  RunningFor& operator=(const RunningFor&) = delete;

  /// Null outside any.
  static const void* current() noexcept;

 private:
  const void* outer_;
};

/// Tells whether other code may have changed the process's state since this was constructed.
class InterferenceCheck {
 public:
  InterferenceCheck();

  /// True if no thread can have run Python or library code for another owner than this thread's.
  bool ruled_out() const;

 private:
  struct OtherThread {
    clockid_t clock;
    std::int64_t nanoseconds;
  };

  std::uint64_t handovers_;
  std::vector<OtherThread> other_threads_;
};

}  // namespace feedline::python
