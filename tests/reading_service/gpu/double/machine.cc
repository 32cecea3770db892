#include "machine.h"

#include <cstdio>
#include <cstring>

namespace cuda_double {

std::shared_ptr<Stream> Stream::start() {
  auto stream = std::make_shared<Stream>();
  std::thread([stream] { stream->run(); }).detach();
  return stream;
}

void Stream::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return retired_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
    lock.lock();
    ++done_;
    changed_.notify_all();
  }
}

void Stream::enqueue(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  ++queued_;
  changed_.notify_all();
}

std::uint64_t Stream::position() {
  const std::lock_guard lock(mutex_);
  return queued_;
}

bool Stream::reached(std::uint64_t position) {
  const std::lock_guard lock(mutex_);
  return done_ >= position;
}

void Stream::wait(std::uint64_t position) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ >= position; });
}

void Stream::retire() {
  const std::lock_guard lock(mutex_);
  retired_ = true;
  changed_.notify_all();
}

bool Ranges::covers(const void* memory, std::size_t size) const {
  const auto* start = static_cast<const char*>(memory);
  auto block = sizes.upper_bound(start);
  if (block == sizes.begin()) return false;
  --block;
  return start + size <= block->first + block->second;
}

bool Ranges::overlaps(const void* memory, std::size_t size) const {
  const auto* start = static_cast<const char*>(memory);
  return covers(start, 1) || sizes.lower_bound(start) != sizes.lower_bound(start + size);
}

std::size_t Ranges::bytes() const {
  std::size_t total = 0;
  for (const auto& [start, size] : sizes) total += size;
  return total;
}

Machine& Machine::get() {
  static auto* const machine = new Machine;
  return *machine;
}

void Machine::fault(const char* what) {
  const bool expected = settings.ignore_stream_waits || settings.report_events_early;
  if (report.faults++ < 5 && !expected) std::fprintf(stderr, "CUDA double: %s\n", what);
}

std::shared_ptr<Stream> Machine::stream(void* handle) {
  // 1 is another name for the default stream.
  if (reinterpret_cast<std::uintptr_t>(handle) <= 1) {
    auto& standard = streams[nullptr];
    return standard ? standard : standard = Stream::start();
  }
  const auto found = streams.find(handle);
  return found == streams.end() ? nullptr : found->second;
}

void Machine::enqueue_copy(Stream& stream, int delay_us, void* to, const void* from,
                           std::size_t size, bool to_device) {
  ++copies_queued;
  stream.enqueue([=, this] {
    std::this_thread::sleep_for(std::chrono::microseconds(delay_us));
    const std::lock_guard lock(mutex);
    if (--copies_queued == 0) idle.notify_all();
    if (!pinned.covers(from, size) && !device.covers(from, size)) {
      return fault("queued work read memory that is neither pinned nor allocated");
    }
    if (to_device && !device.covers(to, size)) return fault("a copy wrote to freed memory");
    std::memcpy(to, from, size);
  });
}

}  // namespace cuda_double

using cuda_double::Machine;
using cuda_double::Stream;

void double_reset(const DoubleSettings* settings) {
  Machine& machine = Machine::get();
  std::unique_lock lock(machine.mutex);
  machine.idle.wait(lock, [&] { return machine.copies_queued == 0; });
  machine.settings = settings != nullptr ? *settings : DoubleSettings{};
  const int live_objects = machine.report.live_objects;
  machine.report = {};
  machine.report.live_objects = live_objects;
}

void double_report(DoubleReport* report) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  *report = machine.report;
  report->pinned_bytes = machine.pinned.bytes();
  report->device_bytes = machine.device.bytes();
}

bool double_is_pinned(const void* memory, std::size_t size) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  return machine.pinned.covers(memory, size);
}

void* double_make_stream() {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  const std::shared_ptr<Stream> stream = Stream::start();
  machine.streams[stream.get()] = stream;
  return stream.get();
}

void double_stick(void* stream, bool stuck) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  machine.stuck = stuck;
  machine.idle.notify_all();
  machine.stream(stream)->enqueue([&machine] {
    std::unique_lock held(machine.mutex);
    machine.idle.wait(held, [&] { return !machine.stuck; });
  });
}

void double_begin_capture(void* stream) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  machine.capturing = machine.stream(stream);
  machine.capture_valid = true;
}

bool double_end_capture() {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  machine.capturing.reset();
  return machine.capture_valid;
}

void double_read(void* stream, int delay_us, void* to, const void* from, std::size_t size) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  machine.enqueue_copy(*machine.stream(stream), delay_us, to, from, size, false);
}

void double_finish(void* stream) {
  Machine& machine = Machine::get();
  std::unique_lock lock(machine.mutex);
  const std::shared_ptr<Stream> found = machine.stream(stream);
  lock.unlock();
  found->wait(found->position());
}
