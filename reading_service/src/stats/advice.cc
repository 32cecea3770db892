#include "stats/advice.h"

#include <fmt/core.h>

namespace feedline::stats {
namespace {

/// A stage with less load than this does not explain the waiting by itself.
constexpr double kTellingLoad = 0.3;

const char* remedy(const engine::Traits& traits, const StageLocation& location,
                   const ExecutorInfo& executors) {
  if (executors.threads == 0 && location.kind != StageLocation::Kind::kExecutor) {
    return "Nothing runs ahead of the loop. The default reading service would overlap the two.";
  }
  switch (location.kind) {
    case StageLocation::Kind::kInterpreter:
      return "Python functions run one at a time here. MultiProcessingReadingService runs them on "
             "all cores, and InProcessReadingService(num_threads=n) suits those that wait or "
             "release the GIL.";
    case StageLocation::Kind::kThreads:
      if (traits.interpreted()) {
        return "If it holds the GIL, use MultiProcessingReadingService. If it waits, raise "
               "num_threads.";
      }
      return "It is spread over this rank's threads, so give the rank more cores or make the stage "
             "cheaper. If it waits for storage, raise num_threads.";
    case StageLocation::Kind::kExecutor:
      return "If cores are free or it waits for storage, add workers. Otherwise make it cheaper, "
             "as with the native transforms of feedline.vision.";
    case StageLocation::Kind::kFiles:
      return traits.files() < location.width
                 ? "Each file is read from its start by one thread at a time, so split the data "
                   "into more files."
                 : "Check the storage or the network, and read only the columns that you need. "
                   "zstd unpacks several times faster than gzip, xz or bzip2.";
    case StageLocation::Kind::kInOrder:
      break;
  }
  if (!traits.runs_reader() && traits.randomness != Randomness::kUser) {
    return "It decides the order, so it runs on one thread. Put sharding_filter() before it, so "
           "that each rank does only its own part.";
  }
  return "It runs in order, on one thread of this process. Move its work into a map or a flatmap, "
         "which threads and workers can share.";
}

}  // namespace

std::string advice_for_trainer(const StageStats& busiest) {
  return fmt::format("The loader keeps up. Its busiest stage, {}, works {:.0f}% of the time.",
                     busiest.name, 100 * busiest.load);
}

std::string advice_for_peers() {
  return "This rank mostly waits for the others to read their lanes. Look at their stats, and at "
         "what explain() says that each reads.";
}

std::string advice_for_stage(const StageStats& row, const engine::Traits& traits,
                             const StageLocation& location, const ExecutorInfo& executors) {
  const std::string finding =
      fmt::format("{} works {:.0f}% of the time that it could.", row.name, 100 * row.load);
  if (row.load >= kTellingLoad) return finding + " " + remedy(traits, location, executors);
  return finding +
         " No stage works more, so the time goes to starting, or to handing samples over. Larger "
         "batches make that rarer, and a larger prefetch evens out uneven steps.";
}

}  // namespace feedline::stats
