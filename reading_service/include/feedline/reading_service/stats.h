#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace feedline {

/// One stage's work for the steps delivered, summed over threads and workers.
struct StageStats {
  std::string name;
  /// As in "4 threads", "2 workers" or "in order".
  std::string where;
  /// What it gave: samples, or batches from the batch stage on.
  std::uint64_t samples = 0;
  double busy_seconds = 0;
  /// That its work stood waiting for a thread, a worker, Python's turn or a file.
  double wait_seconds = 0;
  /// The share of the time that it could have worked, that it did.
  double load = 0;
  /// How full the queue after it was, on average, when the next stage came to it. Stages that run
  /// in order have none.
  std::optional<double> queue_fill{};
};

/// What one rank's loader has done.
struct Stats {
  // Counts since the loader was made. Summed over the ranks they are the job's.
  std::uint64_t steps = 0;
  std::uint64_t samples = 0;  ///< delivered, without padding
  std::uint64_t skipped = 0;  ///< bad samples left out
  std::uint64_t dropped = 0;  ///< left out by `Uneven::kDrop` or `drop_last`
  std::uint64_t padded = 0;   ///< repeats added by `Uneven::kMask`
  std::uint64_t moved = 0;    ///< received from other ranks
  std::uint64_t bytes_sent = 0;
  /// The samples delivered from each source of a `mix`, by name. Where a later stage joins samples,
  /// as `pack` does, those drawn.
  std::map<std::string, std::uint64_t> sources{};

  double elapsed_seconds = 0;  ///< inside loops over the loader
  double wait_seconds = 0;     ///< of those, that the consumer spent waiting for steps

  // The rest describes the current pipe, and leaves out the wait for its first step.
  double wait_share = 0;
  /// How full the queue of steps was, on average, when the consumer came to it.
  double queue_fill = 0;
  std::vector<StageStats> stages{};
  /// A stage's name, "storage", "other ranks", or "trainer" if that hardly waited. Empty before any
  /// step.
  std::string bottleneck{};
  std::string advice{};
  /// The same, with the pipe described by the work after its start-up alone: what was begun once
  /// the consumer had come back for a second step. Null until there is such work.
  std::shared_ptr<const Stats> after_start_up{};
};

/// The stages as a table, with the counts and the advice.
std::string to_string(const Stats& stats);

}  // namespace feedline
