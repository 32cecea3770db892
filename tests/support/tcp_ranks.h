#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "feedline/feedline.h"

// Ranks that are threads, and talk over real sockets.

namespace feedline::testing {

/// A store made of files, which counts one rank's use of it.
class FolderStore final : public Rendezvous {
 public:
  FolderStore(std::filesystem::path folder, int rank) : folder_(std::move(folder)), rank_(rank) {}

  void post(const std::string& card) override {
    ++calls;
    keys.insert(rank_);
    const std::filesystem::path unfinished = folder_ / (std::to_string(rank_) + ".part");
    std::ofstream(unfinished) << card;
    std::filesystem::rename(unfinished, folder_ / std::to_string(rank_));
  }

  std::optional<std::string> find(int rank) override {
    ++calls;
    keys.insert(rank);
    std::ifstream file(folder_ / std::to_string(rank));
    std::string card;
    return std::getline(file, card) ? std::optional(card) : std::nullopt;
  }

  int calls = 0;
  std::set<int> keys;

 private:
  std::filesystem::path folder_;
  int rank_;
};

/// Puts something between a loader and its transport.
using Wrap = std::function<std::unique_ptr<Communicator>(std::unique_ptr<Communicator>)>;

class GivenRanks final : public ReadingService {
 public:
  explicit GivenRanks(Ranks ranks) : ranks_(std::move(ranks)) {}

  std::optional<Ranks> ranks() const override { return ranks_; }
  bool distributes() const override { return true; }

 private:
  Ranks ranks_;
};

inline Service service_of(const GroupPtr& group, double timeout, const Wrap& wrap, int threads) {
  const auto connect = [=](const Poll& poll) { return wrap(group->connect(timeout, poll)); };
  return SequentialReadingService({GivenRanks({group->rank(), group->size(), 1, timeout, connect}),
                                   InProcessReadingService(threads)});
}

}  // namespace feedline::testing
