#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "feedline/core/value.h"
#include "feedline/pipes/internal/batch_memory.h"
#include "feedline/reading_service/communicator.h"
#include "feedline/reading_service/data_loader.h"
#include "gpu/pending_frees.h"
#include "gpu/pinned_memory.h"

namespace feedline::gpu {

/// Where a loader's batches go.
struct Destination {
  /// Throws `std::invalid_argument` for an unknown device.
  static Destination parse(const LoaderOptions& options);

  bool pinned = false;
  bool on_device = false;
  std::optional<int> ordinal{};
};

/// Brings one loader's batches into pinned memory, and from there to a GPU. A batch goes through
/// `pin`, perhaps `send`, and `deliver`. Any thread may call `expect`, `allocate`, `adopt` and
/// `pin`, and only the consumer the rest. Batches may outlive it. Methods throw Error.
class Prefetcher final : public engine::BatchMemory {
 public:
  /// Null if batches stay in ordinary memory. Without CUDA, `pin_memory` alone warns and does so.
  static std::shared_ptr<Prefetcher> make(const LoaderOptions& options);

  Prefetcher(const std::shared_ptr<Device>& device, bool on_device, const LoaderOptions& options);
  ~Prefetcher() override;
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Grows the pool for this many steps in the making, and a few that the consumer holds. Beyond
  /// that, batches are made in ordinary memory.
  void expect(std::size_t steps) noexcept { steps_ = std::max(steps_.load(), steps); }

  Buffer allocate(std::size_t size) override;
  Buffer adopt(const Buffer& bytes, const Buffer& block, std::uint64_t generation) override;

  /// `batch` with its tensors pinned. Only those that were not made in pinned memory are copied.
  Value pin(const Value& batch);

  /// Call it before each step. It frees what the consumer and the GPU are done with. It waits if
  /// the consumer's stream is many steps behind, or if other streams hold back much memory.
  void reclaim();

  /// Whether batches go on to the device. If not, `send` and `deliver` change nothing.
  bool sends() const noexcept { return stream_ != nullptr; }

  /// Queues the copies of a batch that `pin` returned, if the device has room for it. Only `send`
  /// and `deliver` take the result.
  Value send(const Value& pinned);

  /// Sends the batch if that was not done, and makes the consumer's stream wait for the copy.
  Value deliver(const Value& batch);

 private:
  enum class Need : std::uint8_t { kAhead, kNow };

  bool is_exhausted() const;
  /// Keeps to the loader's timeout. `cause` says what the GPU has not done.
  void wait_until(const std::function<bool()>& done, std::string_view cause) const;
  Value start_upload(const Value& pinned, Need need);
  Buffer device_buffer(std::size_t size, Need need);

  std::shared_ptr<Device> device_;
  Framework tensors_;
  std::function<CudaStream(int)> consumer_stream_;
  std::function<void()> free_device_memory_;
  Poll poll_;
  std::optional<double> timeout_;
  double patience_;
  PinnedMemory pinned_;
  CachingAllocator device_memory_;
  /// Null if batches stay on the host.
  std::shared_ptr<void> stream_;
  std::shared_ptr<PendingFrees> pending_frees_;
  /// The start of each recent step on the consumer's stream.
  std::deque<Event> paces_;
  std::size_t most_held_back_;
  std::atomic<std::size_t> steps_{0};
  /// 0 until a batch has been seen.
  std::atomic<std::size_t> largest_batch_{0};
};

}  // namespace feedline::gpu
