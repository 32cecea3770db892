#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/listing.h"

namespace feedline::io {

class SharedMap;

/// A Listing for what samples name, which is known only once a pipe runs. It serves all threads:
/// one asks while the others wait, and its answer stands. Thread-safe.
class LastingListing {
 public:
  using Ask = std::function<std::vector<FileInfo>()>;

  /// From now on, all that this process asks is asked once among the processes that share `map`,
  /// which lies in `file`. Both must last until the process ends. Its keys here start with ~0.
  static void share_through(SharedMap& map, int file);

  /// Whatever `ask` throws is not kept, so the next caller asks again.
  Listing::Answer once(std::string_view question, const Ask& ask);

 private:
  Listing::Answer recall(std::uint64_t key);

  ForkSafeMutex mutex_;  // guards answers_
  std::map<std::uint64_t, Listing::Answer> answers_;
};

}  // namespace feedline::io
