#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "feedline/feedline.h"
#include "feedline/reading_service/distributed.h"

// Jobs whose ranks are threads of the test.

namespace feedline::testing {

/// Runs `body(rank)` on a thread for each of `world` ranks, and returns what each threw, or "".
inline std::vector<std::string> run_ranks(int world, const std::function<void(int)>& body) {
  std::vector<std::string> errors(static_cast<std::size_t>(world));
  std::vector<std::jthread> ranks;
  ranks.reserve(errors.size());
  for (int rank = 0; rank < world; ++rank) {
    ranks.emplace_back([&, rank] {
      try {
        body(rank);
      } catch (const std::exception& error) {
        const bool distributed = dynamic_cast<const DistributedError*>(&error) != nullptr;
        errors[rank] = std::string(distributed ? "DistributedError: " : "") + error.what();
      }
    });
  }
  ranks.clear();
  return errors;
}

/// The same for `body(rank, service)`, with services that talk in memory.
inline std::vector<std::string> run_job(int world, int threads,
                                        const std::function<void(int, const Service&)>& body,
                                        double timeout = 60) {
  const std::vector<Service> services = in_memory_ranks(world, timeout);
  return run_ranks(world, [&](int rank) {
    body(rank, SequentialReadingService({services[rank], InProcessReadingService(threads)}));
  });
}

inline bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace feedline::testing
