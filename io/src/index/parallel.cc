#include "index/parallel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <vector>

#include "feedline/io/internal/helpers.h"
#include "feedline/io/internal/interrupt.h"
#include "files/volume.h"

namespace feedline::io {

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                          std::size_t threads) {
  struct Stopped {};
  std::atomic<std::size_t> next{0};
  std::atomic<bool> stop{false};
  const auto work_on = [&] {
    const InterruptScope scope([&] {
      if (stop) throw Stopped();
    });
    try {
      for (std::size_t i = next++; i < count && !stop; i = next++) work(i);
    } catch (const Stopped&) {
      // The thread that stopped the others reports the error, unless an enclosing call did.
      if (!stop.exchange(true)) throw;
    } catch (...) {
      stop = true;
      throw;
    }
  };
  // Destroying these waits for the threads.
  std::vector<std::future<void>> helpers;
  try {
    while (helpers.size() + 1 < std::min(count, threads)) {
      helpers.push_back(std::async(std::launch::async, work_on));
    }
    work_on();
    for (auto& helper : helpers) {
      while (helper.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
        check_interrupt();
      }
      helper.get();
    }
  } catch (...) {
    stop = true;
    throw;
  }
}

void for_each_in_parallel(const std::vector<FileInfo>& files,
                          const std::function<void(std::size_t)>& work) {
  const auto is_slow = [&](FileCall kind) { return Volume(files.front().path).is_slow(kind); };
  constexpr std::array kCalls{FileCall::kLookUp, FileCall::kOpen, FileCall::kRead};
  if (files.empty() || std::ranges::none_of(kCalls, is_slow)) {
    return for_each_in_parallel(files.size(), work);
  }
  // Each has an index open too.
  for_each_in_parallel(files.size(), work, std::min<std::size_t>(most_waiting_threads() / 2, 64));
}

}  // namespace feedline::io
