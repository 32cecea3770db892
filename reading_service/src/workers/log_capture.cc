#include "workers/log_capture.h"

namespace feedline::workers {

LogCapture::LogCapture() {
  set_log_sink([this](Notice notice, const std::string& message) {
    const std::lock_guard lock(mutex_);
    notices_.emplace_back(notice, message);
  });
}

Notices LogCapture::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

void write_notices(WireWriter& out, const Notices& notices) {
  out.number(notices.size());
  for (const auto& [notice, text] : notices)
    out.number(notice == Notice::kWarning ? 1 : 0).text(text);
}

void log_notices(WireReader& in, std::set<std::string>& warned) {
  for (std::size_t left = in.count(); left > 0; --left) {
    const Notice notice = in.number() != 0 ? Notice::kWarning : Notice::kSkipped;
    const std::string text(in.text());
    if (notice != Notice::kWarning || warned.insert(text).second) log(notice, text);
  }
}

}  // namespace feedline::workers
