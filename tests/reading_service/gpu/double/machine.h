#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "double.h"

namespace cuda_double {

/// Runs its work in order, on a thread of its own.
class Stream {
 public:
  static std::shared_ptr<Stream> start();

  void enqueue(std::function<void()> work);

  /// How many pieces of work have been queued.
  std::uint64_t position();
  bool reached(std::uint64_t position);
  void wait(std::uint64_t position);

  /// The thread ends once the queued work is done.
  void retire();

 private:
  void run();

  std::mutex mutex_;  // guards everything below
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::uint64_t queued_ = 0;
  std::uint64_t done_ = 0;
  bool retired_ = false;
};

/// A position in each of some streams.
using Marks = std::vector<std::pair<std::shared_ptr<Stream>, std::uint64_t>>;

/// Blocks of memory that do not overlap.
struct Ranges {
  bool covers(const void* memory, std::size_t size) const;
  bool overlaps(const void* memory, std::size_t size) const;
  std::size_t bytes() const;

  std::map<const char*, std::size_t> sizes;
};

/// All of the driver's state.
struct Machine {
  static Machine& get();

  /// Counts and prints a breach of the rules. `mutex` is held.
  void fault(const char* what);

  /// A handle's stream, or null. The null handle is the default stream. `mutex` is held.
  std::shared_ptr<Stream> stream(void* handle);

  /// Queues a copy that checks, when it runs, that its memory still exists. `mutex` is held.
  void enqueue_copy(Stream& stream, int delay_us, void* to, const void* from, std::size_t size,
                    bool to_device);

  std::mutex mutex;  // guards everything below
  int copies_queued = 0;
  std::condition_variable idle;
  DoubleSettings settings;
  DoubleReport report{};
  std::map<void*, std::shared_ptr<Stream>> streams;
  std::map<void*, std::unique_ptr<Marks>> events;
  std::shared_ptr<Stream> second_device;
  bool stuck = false;
  std::shared_ptr<Stream> capturing;
  bool capture_valid = false;
  Ranges pinned;
  Ranges device;
};

}  // namespace cuda_double
