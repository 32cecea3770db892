#pragma once

#include <cstddef>
#include <string_view>

namespace feedline::gpu {

/// The part of CUDA's driver API that the prefetcher uses, found at run time so that one build
/// serves machines with and without a GPU. Handles are opaque pointers, and 0 is success.
struct Driver {
  using Handle = void*;
  using Address = unsigned long long;

  static constexpr int kOutOfMemory = 2;
  static constexpr int kShuttingDown = 4;
  static constexpr int kNotReady = 600;
  static constexpr int kCaptureUnsupported = 900;
  static constexpr unsigned kStreamNonBlocking = 1;
  static constexpr unsigned kEventBlockingSync = 1;
  static constexpr unsigned kEventDisableTiming = 2;
  static constexpr unsigned kRegisterPortable = 1;
  static constexpr int kCaptureRelaxed = 2;

  /// Loads and initialises the driver, once. Throws Error if there is none, or no device.
  static const Driver& get();

  /// Throws the Error for a call that failed while trying to do `action`.
  void check(int result, std::string_view action) const;

  int (*init)(unsigned flags) = need("cuInit");
  int (*get_error_name)(int result, const char** name) = need("cuGetErrorName");
  int (*device_get_count)(int* count) = need("cuDeviceGetCount");
  int (*device_get)(int* device, int ordinal) = need("cuDeviceGet");
  int (*device_total_memory)(std::size_t* bytes, int device) = find("cuDeviceTotalMem_v2");
  int (*primary_context_retain)(Handle* context, int device) = need("cuDevicePrimaryCtxRetain");
  int (*primary_context_release)(int device) = need("cuDevicePrimaryCtxRelease_v2");
  int (*primary_context_get_state)(int, unsigned*, int*) = need("cuDevicePrimaryCtxGetState");
  int (*context_push)(Handle context) = need("cuCtxPushCurrent_v2");
  int (*context_pop)(Handle* context) = need("cuCtxPopCurrent_v2");
  int (*context_get_device)(int* device) = need("cuCtxGetDevice");
  int (*exchange_capture_mode)(int* mode) = need("cuThreadExchangeStreamCaptureMode");
  int (*stream_create)(Handle* stream, unsigned flags) = need("cuStreamCreate");
  int (*stream_destroy)(Handle stream) = need("cuStreamDestroy_v2");
  int (*stream_wait_event)(Handle stream, Handle event, unsigned) = need("cuStreamWaitEvent");
  int (*stream_is_capturing)(Handle stream, int* status) = find("cuStreamIsCapturing");
  int (*event_create)(Handle* event, unsigned flags) = need("cuEventCreate");
  int (*event_destroy)(Handle event) = need("cuEventDestroy_v2");
  int (*event_record)(Handle event, Handle stream) = need("cuEventRecord");
  int (*event_query)(Handle event) = need("cuEventQuery");
  int (*event_synchronize)(Handle event) = need("cuEventSynchronize");
  int (*host_register)(void*, std::size_t, unsigned flags) = need("cuMemHostRegister_v2");
  int (*host_unregister)(void* memory) = need("cuMemHostUnregister");
  int (*device_allocate)(Address* memory, std::size_t size) = need("cuMemAlloc_v2");
  int (*device_free)(Address memory) = need("cuMemFree_v2");
  int (*copy_to_device)(Address, const void*, std::size_t, Handle) = need("cuMemcpyHtoDAsync_v2");
  /// Null before CUDA 12.5. It ends any capture of a graph in the context.
  int (*context_record_event)(Handle context, Handle event) = find("cuCtxRecordEvent");

 private:
  /// Converts to any function pointer.
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  Driver() { check(init(0), "find a GPU"); }
  static Symbol find(const char* name);
  static Symbol need(const char* name);
};

}  // namespace feedline::gpu
