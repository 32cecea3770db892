#include "feedline/io/internal/storage_wait.h"

#include <chrono>
#include <utility>

namespace feedline::io {
namespace {

struct WaitingThread {
  /// The seconds since the last call.
  double lap() noexcept {
    const auto before = std::exchange(since, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(since - before).count();
  }

  Core* core = nullptr;
  WaitObserver* observer = nullptr;
  int stalls = 0;
  std::chrono::steady_clock::time_point since{};
  Stalled total{};
};

constinit thread_local WaitingThread waiting_thread;

}  // namespace

Core::Scope::Scope(Core& core) noexcept : outer_(std::exchange(waiting_thread.core, &core)) {}

Core::Scope::~Scope() { waiting_thread.core = outer_; }

Stall::Stall() noexcept {
  WaitingThread& self = waiting_thread;
  if (self.stalls++ > 0) return;
  self.lap();
  if (self.core != nullptr) self.core->lend();
}

Stall::~Stall() {
  WaitingThread& self = waiting_thread;
  if (--self.stalls > 0) return;
  self.total.for_storage += self.lap();
  if (self.core == nullptr) return;
  self.core->take_back();
  self.total.for_core += self.lap();
}

StorageWait::StorageWait() noexcept {
  ++waiting_thread.total.waits;
  for (WaitObserver* one = waiting_thread.observer; one != nullptr; one = one->outer_) {
    one->on_wait();
  }
}

WaitObserver::WaitObserver() noexcept : outer_(std::exchange(waiting_thread.observer, this)) {}

WaitObserver::~WaitObserver() { waiting_thread.observer = outer_; }

Stalled Stalled::so_far() noexcept { return waiting_thread.total; }

}  // namespace feedline::io
