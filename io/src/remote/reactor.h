#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>

namespace feedline::io::remote {

/// The one thread that drives all of a process's transfers and keeps their connections for reuse.
/// It exists only while somebody holds it, and must not be released on its own thread.
class Reactor {
 public:
  using Action = std::function<void()>;

  static std::shared_ptr<Reactor> shared();

  /// Runs what was posted so far, and drops pending timers.
  virtual ~Reactor() = default;

  /// Runs `action` on the reactor's thread. This is the only method for other threads.
  virtual void post(Action action) = 0;
  virtual void after(double seconds, Action action) = 0;

  /// Runs a transfer until `done` is called or it is removed. It must be removed in either case.
  virtual void add(CURL* handle, std::function<void(CURLcode)> done) = 0;
  virtual void remove(CURL* handle) = 0;
};

}  // namespace feedline::io::remote
