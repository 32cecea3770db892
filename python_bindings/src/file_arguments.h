#pragma once

#include <nanobind/stl/vector.h>

#include <chrono>
#include <string>
#include <vector>

#include "feedline/io/internal/interrupt.h"
#include "interpreter.h"

namespace feedline::python {

/// Paths as `os.fsencode` gives them, since a file's name need not be UTF-8.
using EncodedPaths = std::vector<nb::bytes>;

/// Reads only the objects' own memory, so it needs no GIL.
inline std::vector<std::string> strings_of(const EncodedPaths& paths) {
  std::vector<std::string> strings;
  strings.reserve(paths.size());
  for (const nb::bytes& path : paths) {
    strings.emplace_back(PyBytes_AS_STRING(path.ptr()), PyBytes_GET_SIZE(path.ptr()));
  }
  return strings;
}

/// A call guard for finding and indexing files: it releases the GIL, and lets Ctrl-C through.
class InterruptibleSearch {
 private:
  using Clock = std::chrono::steady_clock;

  WithoutGil released_;
  io::InterruptScope scope_{[last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return;
    check_signals();
    last = Clock::now();
  }};
};

}  // namespace feedline::python
