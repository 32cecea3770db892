#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace feedline::io {

/// How many threads of one loader may wait for storage on the same errand. Each may have a file or
/// a connection open, so it is at most a quarter of the process's limit for those.
std::size_t most_waiting_threads();

/// Threads that wait for storage on behalf of others. None exists before it is needed, or for long
/// after. Thread-safe.
class Helpers {
 public:
  /// The helpers serve this thread while the scope exists.
  class Scope {
   public:
    explicit Scope(Helpers& helpers) noexcept;
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Helpers* outer_;
  };

  /// Those that serve this thread, or null. Helpers serve each other.
  static Helpers* current() noexcept;

  Helpers();
  /// Waits for the threads.
  ~Helpers();
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;

  /// Starts `job`, which must not throw, at once. Returns false if there is no thread for it.
  bool start(std::function<void()> job);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace feedline::io
