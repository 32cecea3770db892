// Loops over files, whose waits for storage overlap.
#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "feedline/io/internal/helpers.h"
#include "feedline/io/internal/storage_wait.h"

namespace feedline::io {

/// Reads ahead of a loop over items that are mostly reading. It does nothing until an item waits
/// for storage. Then the thread's Helpers, if it has any, start on the items that follow. The loop
/// still takes results and errors in order. For the thread that made it.
class Overlap final : WaitObserver {
 public:
  /// How far the helpers may be ahead of the loop.
  static constexpr std::size_t kWindow = 128;

  struct Items {
    std::size_t count = 0;
    /// Gives an item's result. Helpers call it, several at a time.
    std::function<std::any(std::size_t)> read;
    /// If set, whether the loop will ask for an item. Only the loop's thread calls it.
    std::function<bool(std::size_t)> wanted{};
    /// How many bytes the helpers may read ahead. See `expect_bytes`.
    std::size_t room = std::size_t{64} << 20U;
  };

  explicit Overlap(Items items) noexcept;
  /// Interrupts the helpers, and waits for them.
  ~Overlap() override;

  /// The result of an item after the last one, or what it has thrown. Empty if no helper has the
  /// item, which the caller must then read by itself. Calls `check_interrupt` while it waits.
  std::any take(std::size_t index) {
    current_ = index;
    return ahead_ || stall_ ? take_current() : std::any();
  }

  struct Ahead;

 private:
  void on_wait() noexcept override;
  void start_helpers() noexcept;
  std::any take_current();

  Items items_;
  std::size_t current_ = 0;
  /// The first item that no helper has been offered.
  std::size_t next_ = 0;
  /// Whether the latest item has waited. If so, the next one probably will, so the core stays lent.
  bool waited_ = false;
  std::optional<Stall> stall_;
  std::unique_ptr<Ahead> ahead_;
};

/// Call it before filling `size` bytes with a file's contents. A helper waits there until its
/// Overlap has room, or its item's turn has come.
void expect_bytes(std::size_t size);

/// Calls `work`, which must be thread-safe, for 0 to `count` - 1, through an Overlap.
template <class Work>
void call_overlapped(std::size_t count, const Work& work) {
  Overlap overlap({count, [&](std::size_t i) {
                     work(i);
                     return std::any(true);
                   }});
  for (std::size_t i = 0; i < count; ++i) {
    if (!overlap.take(i).has_value()) work(i);
  }
}

/// Calls `use(i, read(i))` for i from 0 to `count` - 1, through an Overlap. So `read` must be
/// thread-safe, and look up no URL, since a Listing is one thread's. A thread without helpers gets
/// some until this returns.
template <class Read, class Use>
void for_each_overlapped(std::size_t count, const Read& read, const Use& use) {
  if (count == 1) return use(0, read(0));
  using Result = std::invoke_result_t<Read, std::size_t>;
  std::optional<Helpers> own;
  const Helpers::Scope scope(Helpers::current() != nullptr ? *Helpers::current() : own.emplace());
  Overlap overlap({count, [&](std::size_t i) { return std::any(read(i)); }});
  for (std::size_t i = 0; i < count; ++i) {
    std::any early = overlap.take(i);
    use(i, early.has_value() ? std::any_cast<Result>(std::move(early)) : read(i));
  }
}

/// `read(item)` for each of `items`, as `for_each_overlapped` calls it.
template <class Items, class Read>
auto read_overlapped(const Items& items, const Read& read) {
  std::vector<std::decay_t<decltype(read(items[0]))>> results;
  results.reserve(items.size());
  for_each_overlapped(
      items.size(), [&](std::size_t i) { return read(items[i]); },
      [&](std::size_t /*i*/, auto result) { results.push_back(std::move(result)); });
  return results;
}

}  // namespace feedline::io
