#include "api.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <random>

#include "machine.h"

using cuda_double::Machine;
using cuda_double::Marks;
using cuda_double::Stream;

namespace {

constexpr int kPoison = 0xDD;

/// How often each device's context is retained. A context's handle points to its count.
std::array<int, 2> retained{};
thread_local std::vector<CUcontext> contexts;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

int* count_of(CUcontext context) { return reinterpret_cast<int*>(context); }

CUresult refuse(Machine& machine, const char* what) {
  machine.fault(what);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult spoil_capture(Machine& machine) {
  machine.capture_valid = false;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/// Runs a call that needs a current context, under the machine's lock.
CUresult in_context(const std::function<CUresult(Machine&)>& call) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  if (contexts.empty() || *count_of(contexts.back()) == 0) {
    machine.fault("a call without a current context");
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) machine.fault("a call could spoil a capture");
  return call(machine);
}

CUresult with_event(CUevent event, const std::function<CUresult(Machine&, Marks&)>& call) {
  return in_context([&](Machine& machine) {
    const auto found = machine.events.find(event);
    if (found == machine.events.end()) return refuse(machine, "an unknown event");
    return call(machine, *found->second);
  });
}

bool on_second_device(const Machine& machine) {
  return machine.second_device && count_of(contexts.back()) == &retained[1];
}

CUresult count_live(Machine& machine, int change) {
  machine.report.live_objects += change;
  return CUDA_SUCCESS;
}

void wait_for(const Marks& marks) {
  for (const auto& [stream, position] : marks) stream->wait(position);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(retained.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  *bytes = std::size_t{1} << 30U;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  machine.report.devices_used |= 1 << device;
  *context = reinterpret_cast<CUcontext>(&++retained.at(device));
  return count_live(machine, 1);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  if (retained.at(device)-- == 0) return refuse(machine, "a context was released too often");
  return count_live(machine, -1);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  const std::lock_guard lock(Machine::get().mutex);
  *flags = 0;
  *active = retained.at(device) > 0 ? 1 : 0;
  return CUDA_SUCCESS;
}

void* double_use_second_device() {
  void* handle = double_make_stream();
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  ++retained[1];
  machine.second_device = machine.stream(handle);
  return handle;
}

void double_leave_second_device() {
  const std::lock_guard lock(Machine::get().mutex);
  --retained[1];
  Machine::get().second_device.reset();
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *device = static_cast<CUdevice>(count_of(contexts.back()) - retained.data());
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = static_cast<CUstream>(double_make_stream());
  return in_context([&](Machine& machine) {
    if (flags != CU_STREAM_NON_BLOCKING) machine.fault("a stream that waits for the default one");
    return count_live(machine, 1);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&](Machine& machine) {
    const auto entry = machine.streams.extract(stream);
    if (!entry) return refuse(machine, "an unknown stream");
    entry.mapped()->retire();
    return count_live(machine, -1);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return in_context([&](Machine& machine) {
    const std::shared_ptr<Stream> asked = machine.stream(stream);
    if (!asked) return refuse(machine, "an unknown stream");
    *status = asked == machine.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                         : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return with_event(event, [&](Machine& machine, Marks& marks) {
    const std::shared_ptr<Stream> waiter = machine.stream(stream);
    if (!waiter) return refuse(machine, "an unknown stream");
    if (waiter == machine.capturing) return spoil_capture(machine);
    if (!machine.settings.ignore_stream_waits) waiter->enqueue([marks] { wait_for(marks); });
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([&](Machine& machine) {
    if ((flags & CU_EVENT_DISABLE_TIMING) == 0) machine.fault("an event that pays for timing");
    auto marks = std::make_unique<Marks>();
    *event = reinterpret_cast<CUevent>(marks.get());
    machine.events[*event] = std::move(marks);
    return count_live(machine, 1);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return with_event(event, [&](Machine& machine, Marks& /*marks*/) {
    machine.events.erase(event);
    return count_live(machine, -1);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return with_event(event, [&](Machine& machine, Marks& marks) {
    const std::shared_ptr<Stream> marked =
        on_second_device(machine) ? machine.second_device : machine.stream(stream);
    if (!marked) return refuse(machine, "an unknown stream");
    if (marked == machine.capturing) return spoil_capture(machine);
    marks = {{marked, marked->position()}};
    return CUDA_SUCCESS;
  });
}

#ifndef DOUBLE_OF_AN_OLD_DRIVER
CUresult cuCtxRecordEvent(CUcontext /*context*/, CUevent event) {
  return with_event(event, [](Machine& machine, Marks& marks) {
    if (machine.capturing) return spoil_capture(machine);
    marks.clear();
    for (const auto& [handle, stream] : machine.streams) {
      if ((stream == machine.second_device) != on_second_device(machine)) continue;
      marks.emplace_back(stream, stream->position());
    }
    return CUDA_SUCCESS;
  });
}
#endif

CUresult cuEventQuery(CUevent event) {
  return with_event(event, [](Machine& machine, Marks& marks) {
    const auto reached = [](const auto& mark) { return mark.first->reached(mark.second); };
    const bool done = machine.settings.report_events_early || std::ranges::all_of(marks, reached);
    return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  Marks awaited;
  const CUresult result = with_event(event, [&](Machine& /*machine*/, Marks& marks) {
    awaited = marks;
    return CUDA_SUCCESS;
  });
  wait_for(awaited);
  return result;
}

CUresult cuMemHostRegister(void* memory, std::size_t size, unsigned /*flags*/) {
  return in_context([&](Machine& machine) {
    if (machine.pinned.overlaps(memory, size)) return refuse(machine, "memory was pinned twice");
    if (machine.pinned.bytes() + size > machine.settings.pinned_limit)
      return CUDA_ERROR_OUT_OF_MEMORY;
    machine.pinned.sizes[static_cast<char*>(memory)] = size;
    ++machine.report.registrations;
    return count_live(machine, 1);
  });
}

CUresult cuMemHostUnregister(void* memory) {
  return in_context([&](Machine& machine) {
    if (machine.pinned.sizes.erase(static_cast<char*>(memory)) == 0) {
      return refuse(machine, "memory was unpinned that is not pinned");
    }
    return count_live(machine, -1);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return in_context([&](Machine& machine) {
    if (size == 0) return refuse(machine, "an allocation of no bytes");
    if (machine.device.bytes() + size > machine.settings.device_limit)
      return CUDA_ERROR_OUT_OF_MEMORY;
    auto* memory = static_cast<char*>(std::memset(new char[size], kPoison, size));
    machine.device.sizes[memory] = size;
    *address = std::bit_cast<CUdeviceptr>(memory);
    return count_live(machine, 1);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&](Machine& machine) {
    if (machine.stuck) machine.fault("freeing memory would have waited for a stuck GPU");
    auto* memory = std::bit_cast<char*>(address);
    const auto block = machine.device.sizes.extract(memory);
    if (!block) return refuse(machine, "memory was freed that is not allocated");
    std::fill_n(static_cast<volatile char*>(memory), block.mapped(), static_cast<char>(kPoison));
    delete[] memory;
    return count_live(machine, -1);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return in_context([&](Machine& machine) {
    if (!machine.pinned.covers(from, size)) return refuse(machine, "a copy from unpinned memory");
    const std::shared_ptr<Stream> copier = machine.stream(stream);
    if (!copier) return refuse(machine, "an unknown stream");
    static std::minstd_rand random;
    const int delay = std::uniform_int_distribution(0, machine.settings.longest_delay_us)(random);
    machine.enqueue_copy(*copier, delay, std::bit_cast<void*>(to), from, size, true);
    ++machine.report.copies;
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
