#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "feedline/core/internal/fork.h"
#include "feedline/core/internal/wire.h"
#include "feedline/core/log.h"

namespace feedline::workers {

using Notices = std::vector<std::pair<Notice, std::string>>;

/// In a worker: keeps what the engine logs while it exists, for the loader's process to show.
class LogCapture {
 public:
  LogCapture();
  ~LogCapture() { set_log_sink({}); }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

  Notices take();

 private:
  ForkSafeMutex mutex_;  // guards notices_
  Notices notices_;
};

void write_notices(WireWriter& out, const Notices& notices);

/// Logs what a worker wrote, but no warning that is among `warned`, to which it adds.
void log_notices(WireReader& in, std::set<std::string>& warned);

}  // namespace feedline::workers
