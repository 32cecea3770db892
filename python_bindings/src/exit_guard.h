#pragma once

#include "feedline/io/internal/interrupt.h"

namespace feedline::python {

/// While it exists, the interpreter does not begin to finalise, and reads on this thread give up
/// if it wants to. It is for calls into a library that takes the GIL by itself: Python would end
/// the thread there, which aborts the process. Made without the GIL.
///
/// Shutting the loaders down is not enough, since a daemon thread may be iterating a pipe.
class ExitGuard {
 public:
  /// Throws Error if the interpreter is exiting, except on the thread that does so.
  ExitGuard();
  ~ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;

 private:
  io::InterruptScope scope_;
};

}  // namespace feedline::python
