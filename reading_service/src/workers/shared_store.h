#pragma once

#include <cstddef>

#include "feedline/io/internal/shared_map.h"
#include "feedline/pipes/internal/sample_store.h"
#include "workers/shared_file.h"

namespace feedline::workers {

/// One `in_memory_cache` for all of a loader's workers, so that each sample is made and kept once.
/// Any worker may die at any time. A value that cannot travel is kept by the worker that made it.
class SharedStore final : public engine::SampleStore {
 public:
  /// `file` is empty, or another process's store.
  explicit SharedStore(Descriptor file);

  /// Lets the workers also share what they look up on servers. This store must then never end.
  void share_listings();

  bool has(Key key) const override;
  void put(Key key, engine::Sample sample) override;
  engine::Sample get(Key key) const override;
  std::size_t bytes() const override;

 private:
  SharedFile file_;
  Buffer table_;
  io::SharedMap map_;
};

}  // namespace feedline::workers
