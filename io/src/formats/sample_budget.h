#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "feedline/core/errors.h"

namespace feedline::io {

/// Bounds the memory of one sample. `max_record_bytes` bounds each part of a file that is read, but
/// a sample may have many parts, and parsing may multiply their size.
class SampleBudget {
 public:
  /// About what a short string or list takes, with its place in the list that holds it.
  static constexpr std::uint64_t kBytesPerValue = 64;

  explicit SampleBudget(std::uint64_t max_record_bytes)
      : limit_(std::min(max_record_bytes, ~std::uint64_t{0} / kRecords) * kRecords) {}

  /// Counts contents that are about to be read. Throws DataError if they are too much.
  void add_read(std::uint64_t bytes) {
    if (bytes > limit_ - used_) {
      throw DataError(
          fmt::format("the sample needs more than {} bytes in all, which is {} times "
                      "max_record_bytes; raise max_record_bytes if that is intended",
                      limit_, kRecords));
    }
    used_ += bytes;
  }

  /// The same for `count` things of `each` bytes that parsing makes. The first megabytes are free,
  /// so that a tight limit does not refuse the small records that it was chosen for.
  void add_parsed(std::uint64_t count, std::uint64_t each = kBytesPerValue) {
    const std::uint64_t bytes = std::min(count, ~std::uint64_t{0} / each) * each;
    const std::uint64_t free = std::min(bytes, free_);
    free_ -= free;
    add_read(bytes - free);
  }

 private:
  static constexpr std::uint64_t kRecords = 4;

  std::uint64_t limit_;
  std::uint64_t used_ = 0;
  std::uint64_t free_ = std::uint64_t{16} << 20U;
};

}  // namespace feedline::io
