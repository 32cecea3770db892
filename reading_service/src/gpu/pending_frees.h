#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "feedline/reading_service/communicator.h"
#include "gpu/device.h"

namespace feedline::gpu {

/// Keeps buffers from being reused while work that is queued on the GPU may still touch them.
///
/// A buffer that the consumer drops, on any thread, is only set aside. `collect` puts a fence
/// behind all that the consumer has queued, and the buffer is released once the GPU has passed it.
/// So the driver is called between steps, and never from a garbage collector. Thread-safe.
class PendingFrees : public std::enable_shared_from_this<PendingFrees> {
 public:
  /// `on_host` says that the consumer gets host buffers, which it may copy to any GPU.
  PendingFrees(std::shared_ptr<Device> device, bool on_host)
      : device_(std::move(device)), on_host_(on_host) {}

  /// The same bytes, whose release is deferred. For device memory, `filled` ends the copy into it.
  Buffer lend(Buffer buffer, Event filled = nullptr);

  /// Orders `stream` after the filling of a buffer that `lend` returned. Ignores other buffers.
  static void share(const Buffer& lent, CudaStream stream);

  /// Keeps `buffers` until the GPU has reached `event`.
  void keep(std::vector<Buffer> buffers, Event event);

  /// Fences the dropped buffers, and releases those whose fences are passed. An old driver cannot
  /// fence all streams, but only those that were ever named here or to `share`.
  void collect(CudaStream stream);

  /// Waits until no more than `count` fences are ahead of the GPU.
  void throttle(std::size_t count, const Poll& poll);

  /// The host memory that is lent, or was dropped and is not yet released.
  std::size_t lent_bytes() const noexcept { return lent_bytes_; }

  /// Hands every fence to `Device::release_after`. From then on, so does dropping a buffer.
  void close() noexcept;

 private:
  struct Loan;
  struct Fence {
    std::vector<Event> events{};
    std::vector<Buffer> buffers{};
    std::size_t lent_bytes = 0;
  };

  void take_back(Buffer buffer, std::size_t counted) noexcept;
  void fence_dropped();
  std::size_t release_passed();

  std::shared_ptr<Device> device_;
  bool on_host_;
  std::atomic<std::size_t> lent_bytes_{0};
  std::mutex mutex_;  // guards everything below
  Fence dropped_;
  std::vector<CudaStream> streams_{nullptr};
  std::vector<std::shared_ptr<Device>> other_devices_;
  std::deque<Fence> fences_;
  bool closed_ = false;
};

}  // namespace feedline::gpu
