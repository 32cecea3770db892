#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "feedline/core/internal/fork.h"
#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

/// What `in_memory_cache` has seen of an indexed pipe. Entries never change or leave. Thread-safe.
/// This one keeps them in the process; an executor may supply one that its processes share.
class SampleStore {
 public:
  /// A cache's stage, and an index.
  using Key = std::pair<StageId, std::uint64_t>;

  virtual ~SampleStore() = default;

  virtual bool has(Key key) const;
  virtual void put(Key key, Sample sample);

  /// A copy, as later stages may change a tensor in place. The entry must exist.
  virtual Sample get(Key key) const;

  /// The memory of all entries.
  virtual std::size_t bytes() const;

 private:
  mutable ForkSafeMutex mutex_;  // guards the rest
  std::map<Key, Sample> samples_;
  std::size_t bytes_ = 0;
};

}  // namespace feedline::engine
