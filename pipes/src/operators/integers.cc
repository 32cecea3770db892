#include "operators/integers.h"

#include <cstring>

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/integers.cc"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

template <class T>
void widen_from(const std::byte* in, std::int64_t* HWY_RESTRICT out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    T number;
    std::memcpy(&number, in + i * sizeof(T), sizeof(T));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): they are numbers
    out[i] = static_cast<std::int64_t>(number);
  }
}

void widen_any(DType dtype, const std::byte* in, std::int64_t* out, std::size_t count) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
      return widen_from<std::uint8_t>(in, out, count);
    case DType::kUInt16:
      return widen_from<std::uint16_t>(in, out, count);
    case DType::kUInt32:
      return widen_from<std::uint32_t>(in, out, count);
    case DType::kInt8:
      return widen_from<std::int8_t>(in, out, count);
    case DType::kInt16:
      return widen_from<std::int16_t>(in, out, count);
    case DType::kInt32:
      return widen_from<std::int32_t>(in, out, count);
    default:
      return widen_from<std::int64_t>(in, out, count);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(widen_any);

void widen(DType dtype, const std::byte* in, std::span<std::int64_t> out) {
  HWY_DYNAMIC_DISPATCH(widen_any)(dtype, in, out.data(), out.size());
}

void widen(const Tensor& tensor, std::size_t first, std::span<std::int64_t> out) {
  widen(tensor.dtype(), tensor.storage().data() + first * item_size(tensor.dtype()), out);
}

}  // namespace feedline::engine
#endif
