#pragma once

#include <functional>
#include <string>

namespace feedline {

enum class Notice : unsigned char {
  kWarning,  ///< The program probably does not do what its author meant.
  kSkipped,  ///< A bad sample was left out.
  kChanged,  ///< A resume has accepted a pipe that differs from the state's.
};

using LogSink = std::function<void(Notice, const std::string&)>;

/// Sends messages to `sink`, which any thread may call. An empty sink means standard error.
void set_log_sink(LogSink sink);

void log(Notice notice, const std::string& message);
inline void warn(const std::string& message) { log(Notice::kWarning, message); }

}  // namespace feedline
