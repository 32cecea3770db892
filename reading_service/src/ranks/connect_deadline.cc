#include "ranks/connect_deadline.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <tuple>

#include "feedline/core/errors.h"

namespace feedline::ranks {
namespace {

constexpr std::chrono::microseconds kFirstPause{100};
constexpr std::chrono::microseconds kLongestPause{20'000};
constexpr double kLingerSeconds = 0.5;
constexpr std::size_t kMostNamed = 16;

}  // namespace

double ConnectDeadline::seconds_waited() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

bool ConnectDeadline::may_go_on() const {
  if (poll_) poll_();
  return seconds_waited() < timeout_;
}

bool ConnectDeadline::wait_until(const std::function<bool()>& done) const {
  for (auto pause = kFirstPause; !done(); pause = std::min(pause * 5 / 4, kLongestPause)) {
    if (!may_go_on()) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void ConnectDeadline::wait_for_all(int size, const std::function<bool(int)>& present) const {
  // Asking only after the first absent rank keeps a large job from flooding whoever answers.
  int next = 0;
  const bool complete = wait_until([&] {
    while (next < size && present(next)) ++next;
    return next == size;
  });
  if (complete) return;

  std::vector<int> missing(static_cast<std::size_t>(size - next));
  std::iota(missing.begin(), missing.end(), next);
  std::erase_if(missing, present);
  if (!missing.empty()) give_up(name_ranks(missing));
}

void ConnectDeadline::give_up(const std::string& who) const {
  throw DistributedError(fmt::format(
      "{} did not start this loader within the timeout of {} s. Every rank must start the same "
      "loaders in the same order; for a loader that one rank runs alone, use "
      "DistributedReadingService(rank=0, world_size=1).",
      who, timeout_));
}

void linger_until(const std::function<bool()>& flushed) {
  std::ignore = ConnectDeadline(kLingerSeconds, {}).wait_until(flushed);
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  for (std::size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i) {
    text += fmt::format("{} {}", i == 0 ? "" : ",", ranks[i]);
  }
  if (ranks.size() > kMostNamed) text += fmt::format(" and {} more", ranks.size() - kMostNamed);
  return text;
}

}  // namespace feedline::ranks
