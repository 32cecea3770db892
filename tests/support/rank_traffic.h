#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <new>
#include <thread>
#include <vector>

#include "loader/peers/letter.h"
#include "support/tcp_ranks.h"

// Counts what it costs ranks to find each other, and to agree on the steps of a stream.

namespace feedline::testing {

/// It lies in memory that the job's processes share.
struct Traffic {
  static constexpr std::uint64_t kWindows = 3;
  /// The epoch's start is a round too.
  static constexpr long kRounds = kWindows + 1;
  static constexpr int kSteps = (1 << kWindows) - 1;

  static void raise(std::atomic<long>& most, long value) {
    for (long seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
    }
  }

  // The most of any rank. Bytes are those of kWindows windows. Messages are those of kRounds, since
  // one can serve two rounds.
  std::atomic<long> store_keys{0};
  std::atomic<long> store_calls{0};
  std::atomic<long> messages{0};
  std::atomic<long> bytes{0};
  // Of all ranks together.
  std::atomic<long> all_store_calls{0};
  std::atomic<long> sockets_with_one_loader{0};
  std::atomic<long> sockets_with_two_loaders{0};
  std::atomic<long> microseconds_for_steps{0};

  pthread_barrier_t barrier{};
};

class ReportCounter final : public Communicator {
 public:
  ReportCounter(std::unique_ptr<Communicator> inner, int world, Traffic& traffic)
      : inner_(std::move(inner)), world_(world), traffic_(traffic) {}

  void listen(Listener& listener) override { inner_->listen(listener); }

  void send(int to, std::string message) override {
    bool counts = false;
    for (const loading::Letter& letter : loading::decode_letters(message, world_)) {
      const auto& [run, topic, number] = letter.tag;
      const bool is_report = topic == loading::Topic::kReport && number < Traffic::kWindows;
      if (is_report) bytes_ += std::ssize(letter.encode());
      counts |= is_report || topic == loading::Topic::kHello;
    }
    if (counts) Traffic::raise(traffic_.messages, ++messages_);
    Traffic::raise(traffic_.bytes, bytes_);
    inner_->send(to, std::move(message));
  }

 private:
  std::unique_ptr<Communicator> inner_;
  int world_;
  Traffic& traffic_;
  std::atomic<long> messages_{0};
  std::atomic<long> bytes_{0};
};

inline long open_sockets() {
  std::error_code closed;
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                               [&](const auto& entry) { return entry.is_socket(closed); });
}

/// One rank's part. One rank in each process also `counts` for the process.
inline void run_counted_rank(const std::filesystem::path& folder, int rank, int world, bool counts,
                             Traffic& traffic) {
  constexpr double kTimeout = 1800;
  const auto together = [&](const auto& count) {
    pthread_barrier_wait(&traffic.barrier);
    if (counts) count();
    pthread_barrier_wait(&traffic.barrier);
  };
  long sockets_before = 0;
  together([&] { sockets_before = open_sockets(); });

  FolderStore store(folder, rank);
  const GroupPtr group = tcp_group(store, rank, world, kTimeout);
  const auto wrap = [&](std::unique_ptr<Communicator> inner) {
    return std::make_unique<ReportCounter>(std::move(inner), world, traffic);
  };
  const Service service = service_of(group, kTimeout, wrap, 0);
  const Pipe numbers = range(std::int64_t{1} << 40).sharding_filter();
  const Pipe stream = numbers.filter([](const Value&) { return true; }).batch(4);
  const DataLoader first(stream, {.reading_service = service});
  together([&] { traffic.microseconds_for_steps -= std::clock(); });
  Epoch epoch = first.iterate();
  for (int step = 0; step < Traffic::kSteps; ++step) epoch.next();
  together([&] {
    traffic.microseconds_for_steps += std::clock();
    traffic.sockets_with_one_loader += open_sockets() - sockets_before;
  });

  const DataLoader second(numbers.batch(4), {.reading_service = service});
  Epoch other = second.iterate();
  other.next();
  together([&] { traffic.sockets_with_two_loaders += open_sockets() - sockets_before; });
  Traffic::raise(traffic.store_keys, std::ssize(store.keys));
  Traffic::raise(traffic.store_calls, store.calls);
  traffic.all_store_calls += store.calls;
}

/// Runs a job whose ranks are threads. To stay below the limit on descriptors, they can be spread
/// over several forked `processes`, and then the caller must have no other threads.
inline std::shared_ptr<const Traffic> count_traffic(const std::filesystem::path& folder, int world,
                                                    int processes = 0) {
  void* memory =
      mmap(nullptr, sizeof(Traffic), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const std::shared_ptr<Traffic> traffic(new (memory) Traffic,
                                         [](Traffic* each) { munmap(each, sizeof(Traffic)); });
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&traffic->barrier, &shared, static_cast<unsigned>(world));
  const auto run_ranks = [&](int first, int stride) {
    std::vector<std::jthread> ranks;
    for (int rank = first; rank < world; rank += stride) {
      ranks.emplace_back(
          [&, rank] { run_counted_rank(folder, rank, world, rank == first, *traffic); });
    }
  };
  if (processes == 0) run_ranks(0, 1);
  for (int process = 0; process < processes; ++process) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_ranks(process, processes);
    _exit(0);
  }
  for (int status = 0; processes-- > 0;) {
    if (wait(&status) < 0 || status != 0) throw Error("a process of the job has failed");
  }
  return traffic;
}

}  // namespace feedline::testing
