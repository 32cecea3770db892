#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "feedline/pipes/internal/cancellation.h"
#include "feedline/pipes/internal/plan.h"
#include "workers/shared_file.h"

namespace feedline::workers {

using Clock = std::chrono::steady_clock;

/// The parts of the shared file that one process allocates from. Each is at least twice as large as
/// the one before, so the list cannot fill up.
struct Arenas {
  std::array<Extent, 40> extents{};
  std::atomic<std::size_t> count{0};

  std::span<const Extent> all() const { return {extents.data(), count.load()}; }
};

/// The shared state of a task that was sent to a worker.
struct Order {
  /// True for the first to ask: the worker to run the task, or the loader to take it back.
  bool claim() noexcept { return !claimed.exchange(true); }

  std::atomic<bool> claimed{false};
  /// Whether a worker has died in this task before.
  std::atomic<bool> suspect{false};
  engine::Cancellation cancellation;
};

/// What the loader knows of a worker without asking, also when that worker is stuck or dead.
struct Seat {
  /// A worker has one task to run and one waiting, so it never waits for the loader.
  static constexpr std::size_t kDepth = 2;

  /// Tasks are numbered from 1 in the order that the worker gets them.
  Order& order(std::uint64_t number) { return orders[number % kDepth]; }

  /// Makes it ready for a new worker, while other threads may be reading it.
  void vacate() noexcept {
    pid = 0;
    initialising = false;
    setting_epoch = false;
    running = 0;
    progress.stage = engine::kNoStage;
    progress.source = engine::kNoStage;
    arenas.count = 0;
  }

  /// 0 until the worker has started.
  std::atomic<pid_t> pid{0};
  std::atomic<bool> initialising{false};
  std::atomic<bool> setting_epoch{false};
  std::array<Order, kDepth> orders;
  /// The number of the running task or 0, and when it began.
  std::atomic<std::uint64_t> running{0};
  std::atomic<Clock::time_point> since{};
  engine::Progress progress;
  Arenas arenas;
};

/// The start of the shared file: a seat for each worker, and the briefing that they start from.
/// Copies refer to the same board.
class Board {
 public:
  /// Makes a file with a new board.
  Board(std::size_t seats, std::string_view briefing);

  /// Opens the board of another process.
  explicit Board(Descriptor file);

  const std::shared_ptr<SharedFile>& file() const noexcept { return file_; }
  std::span<Seat> seats() const noexcept;
  std::string_view briefing() const noexcept;

  /// Adds a part of the file that nobody has used to `arenas`. It holds at least `size` bytes.
  Extent claim(Arenas& arenas, std::uint64_t size) const;

  /// Frees the briefing, once no process will start from it any more.
  void discard_briefing() const noexcept;

 private:
  struct Header;
  Header& header() const noexcept;

  std::shared_ptr<SharedFile> file_;
  Buffer memory_;
};

}  // namespace feedline::workers
