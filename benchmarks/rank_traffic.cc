// Counts store calls, sockets, messages and bytes for each rank: rank_traffic WORLD_SIZE...

#include "support/rank_traffic.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <cstdio>
#include <span>
#include <string>

#include "support/scratch_folder.h"

int main(int count, char** arguments) {
  using feedline::testing::Traffic;
  constexpr int kRanksInProcess = 256;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  for (const char* argument : std::span(arguments, count).subspan(1)) {
    const int world = std::stoi(argument);
    const feedline::testing::ScratchFolder folder;
    const auto traffic = feedline::testing::count_traffic(
        folder / "", world, (world + kRanksInProcess - 1) / kRanksInProcess);
    const auto each = [](long total, auto among) {
      return static_cast<double>(total) / static_cast<double>(among);
    };
    fmt::print(
        "{} ranks\n"
        "  store: {} keys and {} calls at most, {:.1f} calls on average\n"
        "  sockets on average: {:.1f} with one loader, {:.1f} with two\n"
        "  a window, at most: {:.1f} messages, {:.0f} bytes\n"
        "  processor time of a rank for the first {} steps: {:.0f} us\n",
        world, traffic->store_keys.load(), traffic->store_calls.load(),
        each(traffic->all_store_calls, world), each(traffic->sockets_with_one_loader, world),
        each(traffic->sockets_with_two_loaders, world), each(traffic->messages, Traffic::kRounds),
        each(traffic->bytes, Traffic::kWindows), Traffic::kSteps,
        each(traffic->microseconds_for_steps, world));
    std::fflush(stdout);
  }
  return 0;
}
