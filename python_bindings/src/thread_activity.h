#pragma once

#include <cstdint>
#include <ctime>
#include <vector>

// Which threads run Python code, and for whom. Everything here but `Purpose` needs the GIL.

namespace feedline::python {

/// This thread goes on to run Python code, or goes where it runs none but signal handlers.
void note_running();
void note_parked();

/// While it exists, this thread's Python code runs for `owner`. The outermost one counts.
class Purpose {
 public:
  explicit Purpose(const void* owner) noexcept;
  ~Purpose();
  Purpose(const Purpose&) = delete;
  Purpose& operator=(const Purpose&) = delete;

  /// Null outside any.
  static const void* current() noexcept;

 private:
  const void* outer_;
};

/// Tells whether a change to the process's state can only have come from this thread's purpose.
class InterferenceCheck {
 public:
  InterferenceCheck();

  /// Whether no thread can have run Python code, or a library's, for any other purpose since.
  bool unbroken() const;

 private:
  struct Bystander {
    clockid_t clock;
    std::int64_t nanoseconds;
  };

  std::uint64_t handovers_;
  std::vector<Bystander> bystanders_;
};

}  // namespace feedline::python
