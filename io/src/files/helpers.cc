#include "feedline/io/internal/helpers.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "feedline/core/internal/fork.h"

namespace feedline::io {
namespace {

/// There may be hundreds, whose usual stacks would take gigabytes of address space.
constexpr std::size_t kHelperStackBytes = std::size_t{2} << 20U;

/// Storage may be slow only at first, as for files that are then mapped. The hundreds of threads
/// that this took would otherwise count against the job's limit on processes for good.
constexpr std::chrono::seconds kLongestIdle{1};

thread_local Helpers* current_helpers = nullptr;

}  // namespace

std::size_t most_waiting_threads() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<std::size_t>(limit.rlim_cur / 4, 512);
}

struct Helpers::Impl {
  /// It outlasts a thread that has ended, and gets a new one with its next job.
  struct Thread {
    Helpers* helpers = nullptr;
    std::optional<pthread_t> unjoined{};
    bool running = false;
    std::condition_variable needed{};
    std::function<void()> job{};
  };

  static void* run(void* argument) {
    pthread_setname_np(pthread_self(), "feedline-read");
    Thread& self = *static_cast<Thread*>(argument);
    const Scope scope(*self.helpers);
    Impl& all = *self.helpers->impl_;
    std::unique_lock lock(all.mutex);
    for (;;) {
      self.needed.wait_for(lock, kLongestIdle, [&] { return self.job || all.closing; });
      if (!self.job) break;
      std::function<void()> job = std::exchange(self.job, nullptr);
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      all.idle.push_back(&self);
    }
    self.running = false;
    return nullptr;
  }

  static void launch(Thread& thread) {
    // A thread that has run Python needs the GIL to end, so it is not waited for under the lock.
    if (thread.unjoined && pthread_tryjoin_np(*thread.unjoined, nullptr) != 0) return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kHelperStackBytes);
    pthread_t id{};
    thread.running = pthread_create(&id, &attributes, run, &thread) == 0;
    thread.unjoined = thread.running ? std::optional(id) : std::nullopt;
    pthread_attr_destroy(&attributes);
  }

  /// Whether the last of `idle` can now take a job.
  bool find_idle_thread(Helpers& helpers) {
    if (threads.empty()) most = most_waiting_threads();
    if (idle.empty()) {
      if (threads.size() >= most) return false;
      idle.reserve(most);
      idle.push_back(&threads.emplace_back());
      idle.back()->helpers = &helpers;
    }
    if (!idle.back()->running) launch(*idle.back());
    return idle.back()->running;
  }

  Birthplace birthplace;
  std::mutex mutex;  // guards the rest
  std::list<Thread> threads;
  std::vector<Thread*> idle;  // the last one has the warmest memory
  std::size_t most = 0;
  bool closing = false;
};

Helpers::Scope::Scope(Helpers& helpers) noexcept
    : outer_(std::exchange(current_helpers, &helpers)) {}

Helpers::Scope::~Scope() { current_helpers = outer_; }

Helpers* Helpers::current() noexcept { return current_helpers; }

Helpers::Helpers() : impl_(std::make_unique<Impl>()) {}

Helpers::~Helpers() {
  if (!impl_->birthplace.here()) {
    // The threads do not exist in a forked child, and one of them may have held the lock.
    [[maybe_unused]] const Impl* const abandoned = impl_.release();
    return;
  }
  {
    const std::lock_guard lock(impl_->mutex);
    impl_->closing = true;
  }
  for (Impl::Thread& thread : impl_->threads) thread.needed.notify_one();
  for (const Impl::Thread& thread : impl_->threads) {
    if (thread.unjoined) pthread_join(*thread.unjoined, nullptr);
  }
}

bool Helpers::start(std::function<void()> job) {
  if (!impl_->birthplace.here()) return false;
  std::unique_lock lock(impl_->mutex);
  if (impl_->closing || !impl_->find_idle_thread(*this)) return false;
  Impl::Thread& thread = *impl_->idle.back();
  impl_->idle.pop_back();
  thread.job = std::move(job);
  lock.unlock();  // so that it does not wake up only to wait for the lock
  thread.needed.notify_one();
  return true;
}

}  // namespace feedline::io
