#include "gpu/pending_frees.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "pages.h"

namespace feedline {
namespace gpu {

/// The deleter of a lent buffer.
struct PendingFrees::Loan {
  void operator()(std::byte* /*bytes*/) { owner->take_back(*this); }

  std::shared_ptr<PendingFrees> owner;
  Buffer buffer;
  Event filled;
};

Buffer PendingFrees::lend(Buffer buffer, Event filled) {
  std::byte* const data = buffer.data();
  const std::size_t size = buffer.size();
  if (!filled) lent_bytes_ += whole_pages(size);
  Loan loan{shared_from_this(), std::move(buffer), std::move(filled)};
  return {std::shared_ptr<std::byte>(data, std::move(loan)), data, size};
}

void PendingFrees::share(const Buffer& lent, CudaStream stream) {
  auto* loan = std::get_deleter<Loan>(lent.owner());
  if (loan == nullptr) return;
  PendingFrees& self = *loan->owner;
  if (loan->filled) self.device_->wait_on_stream(stream, loan->filled);
  const std::lock_guard lock(self.mutex_);
  if (!self.device_->records_all()) self.name(stream);
}

void PendingFrees::name(CudaStream stream) {
  if (std::ranges::find(streams_, stream) == streams_.end()) streams_.push_back(stream);
}

void PendingFrees::take_back(Loan& loan) noexcept {
  if (!device_->usable()) {
    // A forked child never frees it, as the pool's lock may have been taken at the fork.
    std::ignore = new (std::nothrow) Buffer(std::move(loan.buffer));
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    (loan.filled ? dropped_.device_bytes : dropped_.lent_bytes) += whole_pages(loan.buffer.size());
    dropped_.buffers.push_back(std::move(loan.buffer));
    if (!closed_) return;
  }
  close();
}

void PendingFrees::keep(std::vector<Buffer> buffers, Event event) {
  const std::lock_guard lock(mutex_);
  copies_.push_back({{std::move(event)}, std::move(buffers)});
}

void PendingFrees::fence_dropped(bool all_streams) {
  std::vector<Event> events = all_streams ? std::vector<Event>() : last_events_;
  const auto fence = [&](const Device& device, const std::vector<CudaStream>& streams) {
    if (all_streams && device.records_all()) return events.push_back(device.record_all());
    for (CudaStream stream : streams) {
      if (all_streams || !device.is_capturing(stream)) events.push_back(device.record(stream));
    }
  };
  fence(*device_, streams_);
  if (on_host_) device_->find_others(other_devices_);
  for (const auto& other : other_devices_) fence(*other, {nullptr});
  if (all_streams) last_events_ = events;
  dropped_.events = std::move(events);
  fenced_device_bytes_ += dropped_.device_bytes;
  steps_.push_back(std::exchange(dropped_, {}));
}

void PendingFrees::collect(CudaStream stream) {
  const std::lock_guard lock(mutex_);
  if (device_->records_all()) streams_.resize(1);
  name(stream);
  const auto is_capturing = [&](CudaStream named) { return device_->is_capturing(named); };
  if (std::ranges::none_of(streams_, is_capturing)) fence_dropped(true);
}

PendingFrees::Backlog PendingFrees::release_passed() {
  // Destroyed after the lock is released: a buffer's owner may be a Python object or another loan.
  std::vector<Fence> passed;
  const std::lock_guard lock(mutex_);
  const auto reached = [&](const Event& event) { return device_->reached(event); };
  for (std::deque<Fence>* fences : {&steps_, &copies_}) {
    for (; !fences->empty() && std::ranges::all_of(fences->front().events, reached);
         fences->pop_front()) {
      lent_bytes_ -= fences->front().lent_bytes;
      fenced_device_bytes_ -= fences->front().device_bytes;
      passed.push_back(std::move(fences->front()));
    }
  }
  return {steps_.size(), fenced_device_bytes_, copies_.size()};
}

void PendingFrees::close() noexcept {
  if (!device_->usable()) return;
  try {
    const auto fences = std::make_shared<std::deque<Fence>>();
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
      fence_dropped(false);
      fences->swap(steps_);
      std::ranges::move(copies_, std::back_inserter(*fences));
      copies_.clear();
    }
    std::vector<Event> events;
    for (const Fence& fence : *fences) {
      events.insert(events.end(), fence.events.begin(), fence.events.end());
    }
    device_->release_after(std::move(events), fences);
  } catch (const std::runtime_error& error) {
    warn(fmt::format("a batch's memory could not be released: {}", error.what()));
  }
}

}  // namespace gpu

void use_on_stream(const Tensor& tensor, CudaStream stream) {
  gpu::PendingFrees::share(tensor.storage(), stream);
}

}  // namespace feedline
