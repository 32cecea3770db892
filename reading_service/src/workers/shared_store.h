#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "feedline/pipes/internal/sample_store.h"
#include "workers/shared_file.h"

namespace feedline::workers {

/// One `in_memory_cache` for all of a loader's workers, so that each sample is made and kept once.
/// It takes no lock, and an entry is published only when it is whole, so any worker may die at any
/// time. A value that cannot travel is kept by the worker that made it.
class SharedStore final : public engine::SampleStore {
 public:
  /// `file` is empty, or another process's store.
  explicit SharedStore(Descriptor file);

  bool has(Key key) const override;
  void put(Key key, engine::Sample sample) override;
  engine::Sample get(Key key) const override;
  std::size_t bytes() const override;

 private:
  struct Table;
  struct Entry;

  std::atomic<std::uint64_t>& chain_of(Key key) const;
  std::optional<Entry> find(Key key) const;

  SharedFile file_;
  Buffer table_;
};

}  // namespace feedline::workers
