#include "images/huffman/scan.h"

#include <algorithm>

#include "images/libjpeg.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "images/huffman/scan.cc"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::io::huffman::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Copies the bytes before the first 0xff, and returns their number. `out` must have room for all.
std::size_t copy_plain(const std::uint8_t* in, std::size_t size, std::uint8_t* out) {
  const hn::ScalableTag<std::uint8_t> tag;
  std::size_t at = 0;
  for (; at + hn::Lanes(tag) <= size; at += hn::Lanes(tag)) {
    const auto bytes = hn::LoadU(tag, in + at);
    hn::StoreU(bytes, tag, out + at);
    const std::intptr_t found = hn::FindFirstTrue(tag, hn::Eq(bytes, hn::Set(tag, 0xff)));
    if (found >= 0) return at + found;
  }
  for (; at < size && in[at] != 0xff; ++at) out[at] = in[at];
  return at;
}

}  // namespace feedline::io::huffman::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::io::huffman {

HWY_EXPORT(copy_plain);

std::optional<Scan> Scan::unstuff(std::string_view rest) {
  if (rest.size() > kMaxBytes) return std::nullopt;
  Scan scan{Scratch(rest.size() + kSlack), {}};
  auto* const begin = scan.bytes.as<std::uint8_t>();
  std::uint8_t* out = begin;
  for (;;) {
    const std::size_t plain = HWY_DYNAMIC_DISPATCH(copy_plain)(
        reinterpret_cast<const std::uint8_t*>(rest.data()), rest.size(), out);
    const bool at_end = plain + 1 >= rest.size();
    // Zeros may be a part of the file that was never written.
    if (at_end && rest.ends_with('\0')) return std::nullopt;
    out += plain;
    const auto marker = static_cast<std::uint8_t>(at_end ? JPEG_EOI : rest[plain + 1]);
    rest.remove_prefix(std::min(plain + 2, rest.size()));
    if (marker == 0) {
      *out++ = 0xff;
      continue;
    }

    const std::size_t next_restart = JPEG_RST0 + scan.interval_ends.size() % 8;
    scan.interval_ends.push_back(static_cast<std::uint32_t>((out - begin) * 8));
    if (marker == JPEG_EOI) break;
    if (marker != next_restart) return std::nullopt;
  }
  std::fill_n(out, kSlack, 0);
  return scan;
}

}  // namespace feedline::io::huffman
#endif
