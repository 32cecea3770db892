#pragma once

#include <cstdint>
#include <string>

#include "feedline/pipes/pipe.h"

namespace feedline {

/// The ints from 0 to stop - 1, or from `start` towards `stop` as in Python.
Pipe range(std::int64_t stop);
Pipe range(std::int64_t start, std::int64_t stop, std::int64_t step = 1);

/// The given items, indexed.
Pipe from_values(List items);

/// `get(0)` to `get(size - 1)`, indexed. `get` runs like a map.
Pipe sequence(std::int64_t size, const Callable& get);

struct StreamOptions {
  std::string name = "stream";
  /// False if every reader draws on one supply, as from a socket. Such a source cannot be forked.
  bool repeatable = true;
  /// True if each rank's reader yields only that rank's share. The source then stands for the shard
  /// point. Otherwise all ranks must read the same items.
  bool sharded = false;
};

/// What a new reader yields in each epoch. It runs once in each rank, in the rank's own process.
Pipe stream(SourceFactory make_reader, StreamOptions options = {});

}  // namespace feedline
