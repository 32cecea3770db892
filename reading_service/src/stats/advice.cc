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
             "cheaper.";
    case StageLocation::Kind::kExecutor:
      return "If cores are free or it mostly waits, add workers. Otherwise make it cheaper, "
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

std::string advice_for_storage(const std::string& stage, const StageLocation& location,
                               const ExecutorInfo& executors) {
  const std::string finding = fmt::format("{} mostly waits for storage. ", stage);
  if (location.kind == StageLocation::Kind::kExecutor) {
    return finding + "Add workers, even beyond the number of cores, or use larger batches.";
  }
  if (executors.threads == 0) return finding + "The default reading service overlaps such waits.";
  return finding +
         (location.kind == StageLocation::Kind::kFiles
              ? "Split the data into more files, and shuffle, so that more are read at once. "
              : "Its waits already overlap, as far as memory_limit and ulimit -n allow. Pack "
                "small files into tars. ") +
         "Or move the data to faster storage.";
}

std::string note_on_storage(const std::string& stage, double load) {
  return fmt::format("Another {:.0f}% of the time, {} waits for storage.", 100 * load, stage);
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
