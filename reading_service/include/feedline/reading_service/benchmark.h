#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/reading_service/data_loader.h"

namespace feedline {

/// What `benchmark` measured, added up over the ranks.
struct Benchmark {
  double samples_per_second = 0;
  double steps_per_second = 0;  ///< of the slowest rank
  std::uint64_t samples = 0;    ///< delivered after the first batch
  double seconds = 0;           ///< from the first batch to the last
  double first_batch_seconds = 0;
  /// The most seen in the ranks and their workers. A page that they share counts once.
  std::uint64_t memory_bytes = 0;
  int world_size = 1;
  /// Without the start-up. The samples made during it count at each stage's later pace.
  std::vector<StageStats> stages{};
  /// The stage that holds back the slowest rank.
  std::string bottleneck{};
  std::string advice{};
  /// This rank's own, from the loader's start.
  Stats stats{};
};

/// Runs a copy of `loader` from epoch 0, with nothing consuming its batches, for `seconds` after
/// the first batch and through as many epochs as fit. The loader itself keeps its position. On
/// several ranks, all must call this.
///
/// Throws what the loader throws, and `std::invalid_argument` if it yields no batch or if `seconds`
/// is not positive and finite.
Benchmark benchmark(const DataLoader& loader, double seconds = 10);

/// The same for a loader of `pipe` with the default options.
Benchmark benchmark(const Pipe& pipe, double seconds = 10);

/// The rates, the time to the first batch and the memory, an empty line, and this rank's stages.
std::string to_string(const Benchmark& result);

}  // namespace feedline
