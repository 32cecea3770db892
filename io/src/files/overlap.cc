#include "feedline/io/internal/overlap.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <new>

#include "feedline/io/internal/interrupt.h"

namespace feedline::io {

/// What the loop shares with its helpers.
struct Overlap::Ahead {
  /// Unwinds a helper whose result nobody will take.
  struct Abandoned {};

  struct Item {
    enum class State : std::uint8_t { kLeftToLoop, kRunning, kDone };

    State state = State::kLeftToLoop;
    bool waited = false;
    std::size_t bytes = 0;
    std::any result;
    std::exception_ptr error;
  };

  Item& item(std::size_t index) { return window[index % kWindow]; }

  void run(std::size_t index) noexcept;

  const Items* items = nullptr;
  std::mutex mutex;  // guards the rest
  std::condition_variable finished;
  std::condition_variable room_made;
  std::array<Item, kWindow> window;
  std::size_t awaited = 0;
  std::size_t running = 0;
  std::size_t bytes = 0;
  bool abandoned = false;
};

namespace {

/// The item that this thread reads as a helper.
struct HelpedItem {
  Overlap::Ahead* ahead = nullptr;
  std::size_t index = 0;
};
constinit thread_local HelpedItem helped_item;

}  // namespace

void Overlap::Ahead::run(std::size_t index) noexcept {
  helped_item = {this, index};
  const std::uint64_t waits = Stalled::so_far().waits;
  std::any result;
  std::exception_ptr error;
  try {
    const InterruptScope scope([this] {
      const std::lock_guard lock(mutex);
      if (abandoned) throw Abandoned();
    });
    result = items->read(index);
  } catch (...) {
    error = std::current_exception();
  }
  helped_item = {};
  const std::lock_guard lock(mutex);
  Item& done = item(index);
  done = {Item::State::kDone, Stalled::so_far().waits != waits, done.bytes, std::move(result),
          std::move(error)};
  // Under the lock, since the loop may end as soon as it has that.
  if (--running == 0 || index == awaited) finished.notify_one();
}

void expect_bytes(std::size_t size) {
  Overlap::Ahead* const ahead = helped_item.ahead;
  if (ahead == nullptr) return;
  const std::size_t index = helped_item.index;
  std::unique_lock lock(ahead->mutex);
  ahead->room_made.wait(lock, [&] {
    return ahead->abandoned || index == ahead->awaited || ahead->bytes + size <= ahead->items->room;
  });
  if (ahead->abandoned) throw Overlap::Ahead::Abandoned();
  ahead->bytes += size;
  ahead->item(index).bytes += size;
}

Overlap::Overlap(Items items) noexcept : items_(std::move(items)) {}

Overlap::~Overlap() {
  if (!ahead_) return;
  std::unique_lock lock(ahead_->mutex);
  ahead_->abandoned = true;
  ahead_->room_made.notify_all();
  ahead_->finished.wait(lock, [&] { return ahead_->running == 0; });
}

void Overlap::on_wait() noexcept {
  waited_ = true;
  if (!stall_) stall_.emplace();
  start_helpers();
}

void Overlap::start_helpers() noexcept {
  Helpers* const helpers = Helpers::current();
  const std::size_t end = helpers == nullptr ? 0 : std::min(items_.count, current_ + kWindow);
  try {
    for (next_ = std::max(next_, current_ + 1); next_ < end; ++next_) {
      if (items_.wanted && !items_.wanted(next_)) continue;
      if (!ahead_) {
        ahead_ = std::make_unique<Ahead>();
        ahead_->items = &items_;
      }
      const std::lock_guard lock(ahead_->mutex);
      if (!helpers->start([ahead = ahead_.get(), index = next_] { ahead->run(index); })) return;
      ahead_->item(next_).state = Ahead::Item::State::kRunning;
      ++ahead_->running;
    }
  } catch (const std::bad_alloc&) {
    // The loop reads those items by itself.
    return;
  }
}

std::any Overlap::take_current() {
  using enum Ahead::Item::State;
  constexpr std::chrono::milliseconds kInterruptPeriod{20};
  const auto leave_to_loop = [this] {
    if (!std::exchange(waited_, false)) stall_.reset();
    return std::any();
  };
  if (!ahead_) return leave_to_loop();
  Ahead::Item& place = ahead_->item(current_);
  std::unique_lock lock(ahead_->mutex);
  ahead_->awaited = current_;
  ahead_->room_made.notify_all();
  while (place.state == kRunning) {
    lock.unlock();
    if (!stall_) stall_.emplace();
    check_interrupt();
    lock.lock();
    ahead_->finished.wait_for(lock, kInterruptPeriod, [&] { return place.state == kDone; });
  }
  Ahead::Item item = std::exchange(place, {});
  ahead_->bytes -= item.bytes;
  lock.unlock();

  if (item.state == kLeftToLoop) return leave_to_loop();
  waited_ = item.waited;
  if (waited_) start_helpers();
  if (item.error) std::rethrow_exception(item.error);
  return std::move(item.result);
}

}  // namespace feedline::io
