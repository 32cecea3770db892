#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/io/internal/shared_map.h"

namespace feedline::io {

/// The seek points of JPEGs that were decoded before, by a hash of their bytes. It holds no pixels
/// and never changes them. From their first use on, the caches of one size in a job's processes on
/// a machine are one. Nothing is evicted: an epoch visits every image once, so one entry is worth
/// as much as another. Where the system refuses its memory, it stays empty. Thread-safe.
class SeekCache {
 public:
  using Key = SharedMap::Key;

  /// Takes at most `max_bytes`. Without them, a subclass sets the limits in `admit`.
  explicit SeekCache(std::optional<std::size_t> max_bytes);
  virtual ~SeekCache();

  static Key key_of(std::string_view file);

  /// What was kept under `key`, if it is intact.
  std::optional<std::string> find(Key key);

  /// Keeps `points` if there is room.
  void offer(Key key, std::string points);

  /// The size of all entries, whoever added them.
  std::size_t bytes();

 protected:
  /// Whether `bytes` more may be kept. If so, they are counted.
  virtual bool admit(std::size_t bytes);

  /// Adds `bytes` to what all processes have counted for `rank`, if that stays within `limit`
  /// together with the cache's index.
  bool claim(int rank, std::size_t bytes, std::size_t limit);

 private:
  struct Memory;

  /// Null if there is none.
  Memory* memory();

  std::optional<std::size_t> max_bytes_;
  std::once_flag opened_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace feedline::io
