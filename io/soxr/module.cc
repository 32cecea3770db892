#include <soxr.h>

#include <algorithm>

#include "audio/soxr_module.h"

const char* feedline_resample(double from_rate, double to_rate, const float* in,
                              std::size_t in_size, float* out, std::size_t out_size) {
  // Up to this quality, soxr uses only instructions that every x86-64 processor has.
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  std::size_t written = 0;
  const soxr_error_t error = soxr_oneshot(from_rate, to_rate, 1, in, in_size, nullptr, out,
                                          out_size, &written, nullptr, &quality, &one_thread);
  std::fill(out + written, out + out_size, 0.0F);
  return error;
}
