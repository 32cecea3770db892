#include "gpu/pending_frees.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "feedline/core/errors.h"
#include "pages.h"

namespace feedline {
namespace gpu {
namespace {

void add_once(std::vector<CudaStream>& streams, CudaStream stream) {
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
}

}  // namespace

/// The deleter of a lent buffer.
struct PendingFrees::Loan {
  void operator()(std::byte* /*bytes*/) { owner->take_back(std::move(buffer), counted); }

  std::shared_ptr<PendingFrees> owner;
  Buffer buffer;
  Event filled;
  std::size_t counted;
};

Buffer PendingFrees::lend(Buffer buffer, Event filled) {
  std::byte* const data = buffer.data();
  const std::size_t size = buffer.size();
  const std::size_t counted = filled ? 0 : whole_pages(size);
  lent_bytes_ += counted;
  Loan loan{shared_from_this(), std::move(buffer), std::move(filled), counted};
  return {std::shared_ptr<std::byte>(data, std::move(loan)), data, size};
}

void PendingFrees::share(const Buffer& lent, CudaStream stream) {
  auto* loan = std::get_deleter<Loan>(lent.owner());
  if (loan == nullptr) return;
  if (loan->filled) loan->owner->device_->wait_on_stream(stream, loan->filled);
  const std::lock_guard lock(loan->owner->mutex_);
  add_once(loan->owner->streams_, stream);
}

void PendingFrees::take_back(Buffer buffer, std::size_t counted) noexcept {
  if (!device_->usable()) {
    // A forked child never frees it, as the pool's lock may have been taken at the fork.
    std::ignore = new (std::nothrow) Buffer(std::move(buffer));
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    dropped_.lent_bytes += counted;
    dropped_.buffers.push_back(std::move(buffer));
    if (!closed_) return;
  }
  close();
}

void PendingFrees::keep(std::vector<Buffer> buffers, Event event) {
  const std::lock_guard lock(mutex_);
  fences_.push_back({{std::move(event)}, std::move(buffers)});
}

void PendingFrees::fence_dropped() {
  if (dropped_.buffers.empty()) return;
  if (Event everything = device_->record_all()) {
    dropped_.events.push_back(std::move(everything));
  } else {
    for (CudaStream stream : streams_) dropped_.events.push_back(device_->record(stream));
  }
  if (on_host_) device_->find_others(other_devices_);
  for (const auto& other : other_devices_) {
    const Event everything = other->record_all();
    dropped_.events.push_back(everything ? everything : other->record(nullptr));
  }
  fences_.push_back(std::exchange(dropped_, {}));
}

std::size_t PendingFrees::release_passed() {
  // Destroyed after the lock is released: a buffer's owner may be a Python object or another loan.
  std::vector<Fence> passed;
  const std::lock_guard lock(mutex_);
  const auto reached = [&](const Event& event) { return device_->reached(event); };
  for (auto fence = fences_.begin(); fence != fences_.end();) {
    if (!std::ranges::all_of(fence->events, reached)) {
      ++fence;
      continue;
    }
    lent_bytes_ -= fence->lent_bytes;
    passed.push_back(std::move(*fence));
    fence = fences_.erase(fence);
  }
  return fences_.size();
}

void PendingFrees::collect(CudaStream stream) {
  {
    const std::lock_guard lock(mutex_);
    add_once(streams_, stream);
    fence_dropped();
  }
  release_passed();
}

void PendingFrees::throttle(std::size_t count, const Poll& poll) {
  while (release_passed() > count) {
    if (poll) poll();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void PendingFrees::close() noexcept {
  if (!device_->usable()) return;
  try {
    const auto fences = std::make_shared<std::deque<Fence>>();
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
      fence_dropped();
      fences->swap(fences_);
    }
    std::vector<Event> events;
    for (const Fence& fence : *fences) {
      events.insert(events.end(), fence.events.begin(), fence.events.end());
    }
    device_->release_after(std::move(events), fences);
  } catch (const std::runtime_error&) {
    // The context has failed or the process is ending, so no queued work will run any more.
  }
}

}  // namespace gpu

void use_on_stream(const Tensor& tensor, CudaStream stream) {
  gpu::PendingFrees::share(tensor.storage(), stream);
}

}  // namespace feedline
