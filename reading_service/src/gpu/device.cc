#include "gpu/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "feedline/core/errors.h"

namespace feedline::gpu {

/// Makes the context current. It also keeps the calls from spoiling a graph that another thread is
/// capturing. If either fails, so does the call that follows.
class Device::Scope {
 public:
  explicit Scope(const Device& device)
      : driver_(device.driver_), pushed_(driver_.context_push(device.context_) == 0) {
    driver_.exchange_capture_mode(&mode_);
  }
  ~Scope() {
    driver_.exchange_capture_mode(&mode_);
    Driver::Handle popped = nullptr;
    if (pushed_) driver_.context_pop(&popped);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  const Driver& driver_;
  bool pushed_;
  int mode_ = Driver::kCaptureRelaxed;
};

std::shared_ptr<Device> Device::open(std::optional<int> ordinal, int local_rank) {
  const Driver& driver = Driver::get();
  int count = 0;
  driver.check(driver.device_get_count(&count), "count the GPUs");
  if (int current = 0; !ordinal && driver.context_get_device(&current) == 0) {
    // That is a handle, which need not equal its ordinal.
    for (int i = 0, handle = 0; i < count; ++i) {
      if (driver.device_get(&handle, i) == 0 && handle == current) ordinal = i;
    }
  }
  if (!ordinal) ordinal = count > 0 ? local_rank % count : 0;
  if (*ordinal >= count) {
    throw Error(fmt::format("there is no CUDA device {}: this process sees {}", *ordinal, count));
  }
  return std::shared_ptr<Device>(new Device(driver, *ordinal));
}

Device::Device(const Driver& driver, int ordinal) : driver_(driver), ordinal_(ordinal) {
  const std::string action = fmt::format("open device {}", ordinal);
  driver_.check(driver_.device_get(&device_, ordinal), action);
  driver_.check(driver_.primary_context_retain(&context_, device_), action);
}

Device::~Device() {
  if (usable()) driver_.primary_context_release(device_);
}

bool Device::usable() const noexcept {
  int count = 0;
  return birthplace_.here() && driver_.device_get_count(&count) != Driver::kShuttingDown;
}

std::size_t Device::total_bytes() const {
  std::size_t bytes = 0;
  if (driver_.device_total_memory != nullptr) driver_.device_total_memory(&bytes, device_);
  return bytes;
}

template <class Release>
std::shared_ptr<void> Device::own(void* handle, Release release) const {
  return {handle, [self = shared_from_this(), release = std::move(release)](void* owned) {
            if (self->usable()) self->release([release, owned] { release(owned); });
          }};
}

void Device::release(std::function<void()> action) const {
  if (const std::lock_guard lock(mutex_); waiting_threads_ > 0)
    return deferred_.push_back(std::move(action));
  const Scope scope(*this);
  action();
}

Buffer Device::allocate(std::size_t size) const {
  const Scope scope(*this);
  Driver::Address address = 0;
  driver_.check(driver_.device_allocate(&address, size),
                fmt::format("allocate {} bytes on device {}", size, ordinal_));
  auto* memory = std::bit_cast<std::byte*>(address);
  return {own(memory, [free = driver_.device_free, address](void*) { free(address); }), memory,
          size};
}

Buffer Device::pin(const Buffer& pages) const {
  const Scope scope(*this);
  driver_.check(driver_.host_register(pages.data(), pages.size(), Driver::kRegisterPortable),
                fmt::format("pin {} bytes of host memory", pages.size()));
  const auto unpin = [unregister = driver_.host_unregister, pages](void*) {
    unregister(pages.data());
  };
  return {own(pages.data(), unpin), pages.data(), pages.size()};
}

std::shared_ptr<void> Device::make_stream() const {
  const Scope scope(*this);
  Driver::Handle stream = nullptr;
  driver_.check(driver_.stream_create(&stream, Driver::kStreamNonBlocking), "make a stream");
  return own(stream, driver_.stream_destroy);
}

void Device::upload(const Buffer& to, const Buffer& from, CudaStream stream) const {
  const Scope scope(*this);
  const auto address = std::bit_cast<Driver::Address>(to.data());
  driver_.check(driver_.copy_to_device(address, from.data(), from.size(), stream), "copy a batch");
}

Event Device::make_event() const {
  Driver::Handle event = nullptr;
  driver_.check(
      driver_.event_create(&event, Driver::kEventBlockingSync | Driver::kEventDisableTiming),
      "make an event");
  return own(event, driver_.event_destroy);
}

Event Device::record(CudaStream stream) const {
  const Scope scope(*this);
  Event event = make_event();
  driver_.check(driver_.event_record(event.get(), stream), "record an event on a stream");
  return event;
}

Event Device::record_all() const {
  const Scope scope(*this);
  Event event = make_event();
  driver_.check(driver_.context_record_event(context_, event.get()), "record an event");
  return event;
}

bool Device::is_capturing(CudaStream stream) const {
  const Scope scope(*this);
  int status = 0;
  return driver_.stream_is_capturing != nullptr &&
         (driver_.stream_is_capturing(stream, &status) >= Driver::kCaptureUnsupported ||
          status != 0);
}

void Device::wait_on_stream(CudaStream stream, const Event& event) const {
  const Scope scope(*this);
  driver_.check(driver_.stream_wait_event(stream, event.get(), 0), "order a stream after a copy");
}

bool Device::reached(const Event& event) const {
  const Scope scope(*this);
  const int result = driver_.event_query(event.get());
  if (result == Driver::kNotReady) return false;
  driver_.check(result, "finish its queued work");
  return true;
}

void Device::find_others(std::vector<std::shared_ptr<Device>>& known) const {
  int count = 0;
  driver_.check(driver_.device_get_count(&count), "count the GPUs");
  for (int other = 0; other < count; ++other) {
    if (other == ordinal_ || std::ranges::count(known, other, &Device::ordinal) > 0) continue;
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    if (driver_.device_get(&device, other) == 0 &&
        driver_.primary_context_get_state(device, &flags, &active) == 0 && active != 0) {
      known.emplace_back(new Device(driver_, other));
    }
  }
}

/// After a failure no queued work will run any more, so that ends the wait too.
void Device::wait(const std::vector<Event>& events) const noexcept {
  const Scope scope(*this);
  for (const Event& event : events) driver_.event_synchronize(event.get());
}

void Device::release_after(std::vector<Event> events, std::shared_ptr<void> owner) {
  using Clock = std::chrono::steady_clock;
  const auto is_ahead = [&](const Event& event) {
    const Scope scope(*this);
    return driver_.event_query(event.get()) == Driver::kNotReady;
  };
  auto deadline = Clock::now();
  if (const std::lock_guard lock(mutex_); waiting_threads_ == 0)
    deadline += std::chrono::seconds(1);
  while (std::ranges::any_of(events, is_ahead) && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  if (std::ranges::none_of(events, is_ahead)) return;
  const std::lock_guard lock(mutex_);
  std::thread([self = shared_from_this(), events = std::move(events), owner = std::move(owner)] {
    self->wait(events);
    std::vector<std::function<void()>> actions;
    {
      const std::lock_guard held(self->mutex_);
      --self->waiting_threads_;
      actions.swap(self->deferred_);
    }
    for (auto& action : actions) self->release(std::move(action));
  }).detach();
  ++waiting_threads_;
}

}  // namespace feedline::gpu
