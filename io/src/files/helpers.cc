#include "feedline/io/internal/helpers.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "feedline/core/internal/fork.h"

namespace feedline::io {
namespace {

/// There may be hundreds, whose usual stacks would take gigabytes of address space.
constexpr std::size_t kHelperStackBytes = std::size_t{2} << 20U;

thread_local Helpers* current_helpers = nullptr;

}  // namespace

std::size_t most_waiting_threads() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<std::size_t>(limit.rlim_cur / 4, 512);
}

struct Helpers::Impl {
  struct Thread {
    Helpers* helpers = nullptr;
    pthread_t id{};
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
      self.needed.wait(lock, [&] { return self.job || all.closing; });
      if (!self.job) return nullptr;
      std::function<void()> job = std::exchange(self.job, nullptr);
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      all.idle.push_back(&self);
    }
  }

  void add_thread(Helpers& helpers) {
    if (threads.empty()) most = most_waiting_threads();
    if (threads.size() >= most) return;
    idle.reserve(most);
    Thread& thread = threads.emplace_back();
    thread.helpers = &helpers;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kHelperStackBytes);
    if (pthread_create(&thread.id, &attributes, run, &thread) == 0) {
      idle.push_back(&thread);
    } else {
      threads.pop_back();
      most = threads.size();
    }
    pthread_attr_destroy(&attributes);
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
  for (const Impl::Thread& thread : impl_->threads) pthread_join(thread.id, nullptr);
}

bool Helpers::start(std::function<void()> job) {
  if (!impl_->birthplace.here()) return false;
  std::unique_lock lock(impl_->mutex);
  if (impl_->closing) return false;
  if (impl_->idle.empty()) impl_->add_thread(*this);
  if (impl_->idle.empty()) return false;
  Impl::Thread& thread = *impl_->idle.back();
  impl_->idle.pop_back();
  thread.job = std::move(job);
  lock.unlock();  // so that it does not wake up only to wait for the lock
  thread.needed.notify_one();
  return true;
}

}  // namespace feedline::io
