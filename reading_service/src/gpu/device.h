#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "feedline/core/buffer.h"
#include "feedline/core/internal/fork.h"
#include "feedline/reading_service/cuda.h"
#include "gpu/driver.h"

namespace feedline::gpu {

/// A shared handle to a CUDA event.
using Event = std::shared_ptr<void>;

/// One GPU, through its primary context, which it shares with the trainer's framework. Thread-safe,
/// and it leaves each thread's current context as it was. What it makes keeps it alive, and is
/// released without any waiting. Methods throw Error.
class Device : public std::enable_shared_from_this<Device> {
 public:
  /// By default, this thread's current device, or else the one for `local_rank`.
  static std::shared_ptr<Device> open(std::optional<int> ordinal, int local_rank);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  int ordinal() const noexcept { return ordinal_; }

  /// False in a forked child and at the process's end, where the driver must not be called.
  bool usable() const noexcept;

  std::size_t total_bytes() const;

  /// Memory on the device.
  Buffer allocate(std::size_t size) const;

  /// The same whole pages, pinned for as long as the result exists.
  Buffer pin(const Buffer& pages) const;

  /// A non-blocking stream, which does not synchronise with the default one.
  std::shared_ptr<void> make_stream() const;
  void upload(const Buffer& to, const Buffer& from, CudaStream stream) const;

  /// An event at the end of the work that is now queued on `stream`.
  Event record(CudaStream stream) const;

  /// The same for the work on all streams, if the driver is new enough. It ends any capture of a
  /// graph on this device, so it must not be called from a destructor.
  Event record_all() const;
  bool records_all() const noexcept { return driver_.context_record_event != nullptr; }

  /// Whether work on `stream` would now be part of a graph's capture, or end one.
  bool is_capturing(CudaStream stream) const;

  /// Makes the later work on `stream` wait for `event`. The host does not wait.
  void wait_on_stream(CudaStream stream, const Event& event) const;
  bool reached(const Event& event) const;

  /// Adds to `known` the other GPUs that this process works on. It makes no context.
  void find_others(std::vector<std::shared_ptr<Device>>& known) const;

  /// Lets go of `owner` once the GPU has reached `events`. If that takes over a second, a thread of
  /// its own does the waiting, and also whatever is released meanwhile, since the driver may wait
  /// for the GPU before it frees memory.
  void release_after(std::vector<Event> events, std::shared_ptr<void> owner);

 private:
  class Scope;

  Device(const Driver& driver, int ordinal);
  Event make_event() const;
  void wait(const std::vector<Event>& events) const noexcept;
  void release(std::function<void()> action) const;

  /// Owns `handle`, and ends it with `release` under this device's context.
  template <class Release>
  std::shared_ptr<void> own(void* handle, Release release) const;

  const Driver& driver_;
  int ordinal_;
  int device_ = 0;
  Driver::Handle context_ = nullptr;
  Birthplace birthplace_;

  mutable std::mutex mutex_;  // guards the rest
  int waiting_threads_ = 0;
  mutable std::vector<std::function<void()>> deferred_;
};

}  // namespace feedline::gpu
