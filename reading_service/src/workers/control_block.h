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

/// The numbers of loans that the loader has repaid, or 0. A worker finds them here sooner than in a
/// message, which waits behind the running task, and so needs fewer blocks for its batches.
using RepaidLoans = std::array<std::atomic<std::uint64_t>, 16>;

/// The flags of one task, which the loader and the worker that was sent it both see.
struct TaskFlags {
  /// The worker calls it to run the task, and the loader to take the task back. Only the first
  /// call returns true.
  bool claim() noexcept { return !claimed.exchange(true); }

  std::atomic<bool> claimed{false};
  /// Whether a worker has died in this task before.
  std::atomic<bool> suspect{false};
  engine::Cancellation cancellation;
};

/// What a worker is doing. It lies in shared memory, so the loader can read it even if the worker
/// is stuck or dead.
struct WorkerStatus {
  /// A worker has one task to run and one waiting, so it never waits for the loader.
  static constexpr std::size_t kDepth = 2;

  /// Tasks are numbered from 1 in the order that the worker gets them.
  TaskFlags& flags(std::uint64_t number) { return task_flags[number % kDepth]; }

  /// Prepares it for a new worker. Other threads may read it meanwhile.
  void reset() noexcept {
    pid = 0;
    initialising = false;
    setting_epoch = false;
    running = 0;
    progress.stage = engine::kNoStage;
    progress.source = engine::kNoStage;
    arenas.count = 0;
    for (auto& loan : repaid) loan = 0;
  }

  /// 0 until the worker has started.
  std::atomic<pid_t> pid{0};
  std::atomic<bool> initialising{false};
  std::atomic<bool> setting_epoch{false};
  std::array<TaskFlags, kDepth> task_flags;
  /// The number of the running task or 0, and when it began.
  std::atomic<std::uint64_t> running{0};
  std::atomic<Clock::time_point> since{};
  engine::Progress progress;
  Arenas arenas;
  RepaidLoans repaid{};
};

/// The start of the shared file: each worker's status, and the encoded WorkerSpec that the workers
/// start from. Copies refer to the same memory.
class ControlBlock {
 public:
  /// Makes a file with a new control block.
  ControlBlock(std::size_t workers, std::string_view spec);

  /// Opens the control block of another process.
  explicit ControlBlock(Descriptor file);

  const std::shared_ptr<SharedFile>& file() const noexcept { return file_; }
  std::span<WorkerStatus> workers() const noexcept;
  std::string_view spec() const noexcept;

  /// 0 while there is no fork server.
  std::atomic<pid_t>& server_pid() const noexcept;

  /// Adds a part of the file that nobody has used to `arenas`. It holds at least `size` bytes.
  Extent claim(Arenas& arenas, std::uint64_t size) const;

  /// Frees the spec, once no process will start from it any more.
  void discard_spec() const noexcept;

 private:
  struct Header;
  Header& header() const noexcept;

  std::shared_ptr<SharedFile> file_;
  Buffer memory_;
};

}  // namespace feedline::workers
