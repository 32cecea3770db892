#pragma once

#include <chrono>
#include <future>
#include <thread>
#include <type_traits>
#include <utility>

namespace feedline::io::remote {

/// Runs `work` on a thread that nobody joins, so that a library's call that hangs can be abandoned.
/// `work` must own all that it uses.
template <class F>
std::future<std::invoke_result_t<F>> in_background(F work) {
  std::packaged_task<std::invoke_result_t<F>()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

template <class T>
bool is_ready(const std::future<T>& result, std::chrono::milliseconds patience = {}) {
  return result.wait_for(patience) == std::future_status::ready;
}

}  // namespace feedline::io::remote
