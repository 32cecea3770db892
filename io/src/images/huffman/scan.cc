#include "images/huffman/scan.h"

#include <algorithm>

#include "images/libjpeg.h"

namespace feedline::io::huffman {

std::optional<Scan> Scan::unstuff(std::string_view rest) {
  if (rest.size() > kMaxBytes) return std::nullopt;
  Scan scan{Scratch(rest.size() + kSlack), {}};
  char* const begin = scan.bytes.as<char>();
  char* out = begin;
  for (;;) {
    const std::size_t plain = std::min(rest.find('\xff'), rest.size());
    const bool at_end = plain + 1 >= rest.size();
    // Zeros may be a part of the file that was never written.
    if (at_end && rest.ends_with('\0')) return std::nullopt;
    out += rest.copy(out, plain);
    const auto marker = static_cast<std::uint8_t>(at_end ? JPEG_EOI : rest[plain + 1]);
    rest.remove_prefix(std::min(plain + 2, rest.size()));
    if (marker == 0) {
      *out++ = '\xff';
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
