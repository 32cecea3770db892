#pragma once

#include <cxxabi.h>
#include <unistd.h>

namespace feedline::python {

/// Python ends a daemon thread that asks for the GIL during exit by unwinding its stack, which
/// C++ frames answer by aborting the process. Such a thread sleeps instead.
template <class F>
void or_sleep_forever(const F& take_gil) noexcept {
  try {
    take_gil();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

}  // namespace feedline::python
