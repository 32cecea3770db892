// The count of the memory that a loader holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "feedline/core/errors.h"

namespace feedline::engine {

/// The buffers that cannot shrink, such as a shuffle's, exceed the limit. It ends the epoch at
/// once.
class OverBudget : public Error {
 public:
  /// `holders` is a sentence or more that says what holds the memory, and how to hold less.
  OverBudget(std::size_t limit, const std::string& holders);
};

/// As in "1.5 GiB".
std::string in_units(double bytes);

/// One loader's limit, and all that is counted against it through `Hold`s. Output never depends on
/// it. Thread-safe.
class Budget {
 public:
  /// Samples that view a mapped file, or share one array, count for more than they take. If
  /// `confirm` is set, the count is an error only once that agrees. Any thread may call it.
  explicit Budget(std::size_t limit, std::function<bool()> confirm = {})
      : limit_(limit), confirm_(std::move(confirm)) {}

  std::size_t limit() const noexcept { return limit_; }

  /// Whether `more` bytes may be read ahead. It leaves room for estimates that prove too low.
  bool has_room(std::size_t more = 0) const noexcept { return held() + more <= limit_ / 8 * 7; }
  /// Whether work that was started ahead should be put off.
  bool is_spent() const noexcept { return held() > limit_; }
  /// Whether a cache may keep `more` bytes. It leaves room for reading ahead.
  bool may_keep(std::size_t more) const noexcept { return needed_ + kept_ + more <= keepable(); }
  std::size_t keepable() const noexcept { return limit_ / 4 * 3; }

  /// Whether a count above the limit is an error.
  bool is_confirmed() const { return !confirm_ || confirm_(); }

  /// The most that one task should make before it hands back the rest of its work.
  std::size_t task_bytes() const noexcept;

 private:
  friend class Hold;

  struct Holder {
    const char* remedy = nullptr;
    std::atomic<std::size_t> bytes{0};
  };

  std::size_t held() const noexcept { return needed_ + kept_ + ahead_; }
  [[noreturn]] void refuse();

  std::size_t limit_;
  std::function<bool()> confirm_;
  std::atomic<std::size_t> needed_{0};
  std::atomic<std::size_t> kept_{0};
  std::atomic<std::size_t> ahead_{0};
  std::mutex mutex_;  // guards holders_
  std::map<std::string, Holder> holders_;
};

using BudgetPtr = std::shared_ptr<Budget>;

/// Some bytes that count against a budget while it exists. Small changes are passed on together,
/// so it may be told of every sample. One thread at a time.
class Hold {
 public:
  /// Counts against nothing.
  Hold() = default;
  /// For reading ahead: its owner asks `Budget::has_room` before it takes more.
  static Hold ahead(BudgetPtr budget, std::size_t bytes = 0);
  /// For a cache, which asks `Budget::may_keep`.
  static Hold kept(BudgetPtr budget);
  /// For a buffer that cannot shrink. Growing throws OverBudget, with `holder` as the subject of a
  /// sentence and `remedy` as the next.
  static Hold needed(BudgetPtr budget, const std::string& holder, const char* remedy);

  Hold(Hold&& other) noexcept { swap(other); }
  Hold& operator=(Hold other) noexcept {
    swap(other);
    return *this;
  }
  ~Hold() { charge(0); }

  std::size_t bytes() const noexcept { return bytes_; }
  void add(std::size_t bytes) { set(bytes_ + bytes); }
  void remove(std::size_t bytes) noexcept {
    bytes_ -= bytes;
    if (bytes_ + slack() < charged_) charge(bytes_);
  }
  void set(std::size_t bytes) {
    if (bytes < bytes_) return remove(bytes_ - bytes);
    bytes_ = bytes;
    if (bytes_ > charged_ + slack()) grow();
  }

 private:
  std::size_t slack() const noexcept { return 1024 + charged_ / 64; }
  void charge(std::size_t bytes) noexcept;
  void grow();
  void swap(Hold& other) noexcept;

  BudgetPtr budget_;
  std::atomic<std::size_t>* total_ = nullptr;
  Budget::Holder* holder_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t charged_ = 0;
};

}  // namespace feedline::engine
