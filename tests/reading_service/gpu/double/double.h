#pragma once

#include <cstddef>
#include <cstdint>

/// What tests may ask of the stand-in for libcuda.so.1, beside the driver's own functions. It has
/// two devices whose memory is the host's, and runs each stream on a thread, with random delays.
extern "C" {

struct DoubleReport {
  /// Breaches of the driver's rules, each of which is also printed.
  int faults;
  /// Streams, events, allocations, registrations and contexts that have not been released.
  int live_objects;
  /// One bit for each device that has had a context.
  int devices_used;
  int registrations;
  int copies;
  std::size_t pinned_bytes;
  std::size_t device_bytes;
};

struct DoubleSettings {
  std::size_t pinned_limit = SIZE_MAX;
  std::size_t device_limit = SIZE_MAX;
  int longest_delay_us = 300;
  /// These two take the waits out of a correct program, to show that the tests would notice.
  bool ignore_stream_waits = false;
  bool report_events_early = false;
};

/// Waits for all copies first, and clears the report's counters.
void double_reset(const DoubleSettings* settings);
void double_report(DoubleReport* report);
bool double_is_pinned(const void* memory, std::size_t size);

/// A stream that belongs to the test, as a framework's does. It lasts until the process ends.
void* double_make_stream();

/// Takes device 1's context, as a framework would, and returns that device's own default stream.
/// Until `double_leave_second_device`, all other streams belong to device 0.
void* double_use_second_device();
void double_leave_second_device();

/// Holds back a stream until it is called again with `stuck` false.
void double_stick(void* stream, bool stuck);

/// Starts to capture a graph on `stream`. Until the end, that stream takes no events, and the
/// context none for all its streams. The end returns whether the capture is still valid.
void double_begin_capture(void* stream);
bool double_end_capture();

/// Queues a kernel that sleeps, and then copies from device or pinned memory.
void double_read(void* stream, int delay_us, void* to, const void* from, std::size_t size);
void double_finish(void* stream);
}
