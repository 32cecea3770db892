// How a thread that waits for storage makes way for others.
#pragma once

#include <cstdint>

namespace feedline::io {

/// A thread's right to compute, which another may use while it waits for storage.
class Core {
 public:
  /// The core is this thread's while the scope exists.
  class Scope {
   public:
    explicit Scope(Core& core) noexcept;
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Core* outer_;
  };

  virtual ~Core() = default;

  virtual void lend() noexcept = 0;
  /// Waits until the thread may compute again.
  virtual void take_back() noexcept = 0;
};

/// While any exists on this thread, its core is lent, and its time counts as stalled. They need
/// not nest. End it without a lock held, since getting the core back may take a while.
class Stall {
 public:
  Stall() noexcept;
  ~Stall();
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
};

/// Stands around a call that is likely to wait for a disk or a server. It is a Stall that the
/// thread's WaitObservers hear of.
class StorageWait {
 public:
  StorageWait() noexcept;

 private:
  Stall stall_;
};

/// While it exists, it is told of each StorageWait that begins on its thread. Observers nest.
class WaitObserver {
 public:
  WaitObserver(const WaitObserver&) = delete;
  WaitObserver& operator=(const WaitObserver&) = delete;

 protected:
  WaitObserver() noexcept;
  virtual ~WaitObserver();

 private:
  friend class StorageWait;

  virtual void on_wait() noexcept = 0;

  WaitObserver* outer_;
};

/// What this thread's stalls have come to so far.
struct Stalled {
  static Stalled so_far() noexcept;

  std::uint64_t waits = 0;
  /// The seconds that they took, and the seconds that it then took to get the core back.
  double for_storage = 0;
  double for_core = 0;
};

}  // namespace feedline::io
