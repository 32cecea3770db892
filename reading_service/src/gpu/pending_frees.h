#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/device.h"

namespace feedline::gpu {

/// Keeps buffers from being reused while work that is queued on the GPU may still touch them.
///
/// A buffer that the consumer drops, on any thread, is only set aside. `collect` puts a fence
/// behind all that the consumer has queued, and the buffer is released once the GPU has passed it.
/// So such a fence, which would end a graph's capture, is made between steps and never by a garbage
/// collector. Thread-safe.
class PendingFrees : public std::enable_shared_from_this<PendingFrees> {
 public:
  /// `on_host` says that the consumer gets host buffers, which it may copy to any GPU.
  PendingFrees(std::shared_ptr<Device> device, bool on_host)
      : device_(std::move(device)), on_host_(on_host) {}

  /// The same bytes, whose release is deferred. For device memory, `filled` ends the copy into it.
  Buffer lend(Buffer buffer, Event filled = nullptr);

  /// Orders `stream` after the filling of a buffer that `lend` returned. Ignores other buffers.
  static void share(const Buffer& lent, CudaStream stream);

  /// Keeps `buffers` until the GPU has reached `event`, which comes after those of earlier calls.
  void keep(std::vector<Buffer> buffers, Event event);

  /// Fences the dropped buffers. An old driver cannot fence all streams, but only those that were
  /// ever named here or to `share`.
  void collect(CudaStream stream);

  /// What the GPU has yet to pass.
  struct Backlog {
    bool empty() const { return steps == 0 && copies == 0; }

    std::size_t steps = 0;         ///< fences of `collect`
    std::size_t device_bytes = 0;  ///< behind those
    std::size_t copies = 0;        ///< fences of `keep`
  };

  /// Releases the buffers whose fences are passed.
  Backlog release_passed();

  /// The host memory that is lent, or was dropped and is not yet released.
  std::size_t lent_bytes() const noexcept { return lent_bytes_; }

  /// Hands every fence to `Device::release_after`. From then on, so does dropping a buffer. Nothing
  /// is reused any more, and the driver waits for all streams before it frees memory. So these
  /// fences need only cover the named streams, and spare any capture.
  void close() noexcept;

 private:
  struct Loan;
  struct Fence {
    std::vector<Event> events{};
    std::vector<Buffer> buffers{};
    std::size_t lent_bytes = 0;
    std::size_t device_bytes = 0;
  };

  void take_back(Loan& loan) noexcept;
  void name(CudaStream stream);
  void fence_dropped(bool all_streams);

  std::shared_ptr<Device> device_;
  bool on_host_;
  std::atomic<std::size_t> lent_bytes_{0};
  std::mutex mutex_;  // guards everything below
  Fence dropped_;
  /// The default stream first. With a driver that fences all streams, the only other one is the
  /// consumer's last, so the rest need not outlive this object.
  std::vector<CudaStream> streams_{nullptr};
  std::vector<std::shared_ptr<Device>> other_devices_;
  // The GPU passes the fences of each queue in their order.
  std::deque<Fence> steps_;
  std::deque<Fence> copies_;
  std::size_t fenced_device_bytes_ = 0;
  /// Those of the last `collect`, for the batches that were still held then.
  std::vector<Event> last_events_;
  bool closed_ = false;
};

}  // namespace feedline::gpu
