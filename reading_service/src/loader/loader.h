#pragma once

#include <optional>
#include <vector>

#include "loader/epoch_state.h"
#include "loader/peers/gather.h"
#include "loader/session.h"

namespace feedline {

/// The state that a DataLoader and its iterators share. DataLoader documents the methods and their
/// thread safety. The session's lock guards every member but `options_` and `recorder_`. It is not
/// held during a wait or a call of user code, nor while a pipe, a plan or a batch is destroyed.
class Loader {
 public:
  using Reading = loading::EpochState::Reading;

  Loader(const Pipe& pipe, LoaderOptions options);
  ~Loader() { shutdown(); }
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next step of the iterator that holds `ticket`, which is 0 until this call assigns it.
  std::optional<Value> next(std::uint64_t& ticket, Reading reading);

  /// The iterator that holds `ticket` is gone.
  void drop(std::uint64_t ticket) noexcept;

  Pipe pipe() const { return snapshot().planned.pipe; }
  engine::PlanPtr plan() const { return snapshot().planned.plan; }
  const LoaderOptions& options() const noexcept { return options_; }
  std::uint64_t seed() const { return snapshot().epoch.upcoming().seed; }
  std::uint64_t epoch() const { return snapshot().epoch.upcoming().epoch; }
  Ranks ranks() const { return session_.ranks(*snapshot().planned.plan); }
  std::uint64_t size() const;
  void set_epoch(std::uint64_t epoch);
  void seed(std::uint64_t seed);
  void set_pipe(const Pipe& pipe);
  void skip(std::uint64_t steps);
  Value state() const;
  void load_state(const Value& value, const LoadOptions& options);
  Value origins() const;
  Value gather(const Value& outputs);
  Stats stats() const;
  stats::Recorder& recorder() noexcept { return recorder_; }
  std::string explain() const;
  void shutdown();

 private:
  using Lock = loading::Session::Lock;
  using Position = loading::Position;

  struct PlannedPipe {
    Pipe pipe;
    engine::PlanPtr plan;
    std::uint64_t lanes = 0;  // of a stream, kept from its first run or from a restored state
  };

  /// A copy to compute with outside the lock.
  struct Snapshot {
    PlannedPipe planned;
    loading::EpochState epoch;
  };

  Snapshot snapshot() const;
  loading::Layout layout_at(const PlannedPipe& planned, const Position& position) const;
  loading::State state_at(const PlannedPipe& planned, const Position& position) const;
  /// Decodes a saved state, checks that it fits, and gives `planned` its lanes and its plan.
  Position restore(PlannedPipe& planned, const Value& value, const LoadOptions& options = {}) const;
  /// Plans again, unless the plan has those `PlanOptions::first_streams`.
  static void renumber(PlannedPipe& planned, const std::vector<std::uint32_t>& first_streams);

  /// `planned`, with a new plan if one of its replay buffers has changed.
  PlannedPipe refreshed(PlannedPipe planned) const;
  void follow_buffers();
  void move_to(PlannedPipe planned, const Position& position);
  void name_sources();

  std::optional<Value> step(std::uint64_t ticket, Reading reading);
  void start(std::uint64_t ticket);
  void count(const loading::StepFacts& facts);
  void check_running(const Lock& held, std::uint64_t ticket) const;
  /// Ends the running iterator, if there is one, and tells the peers.
  void leave_early(const Lock& held);

  PlannedPipe planned_;
  const LoaderOptions options_;
  stats::Recorder recorder_;
  loading::Session session_;
  loading::EpochState epoch_;
  loading::Gatherer gatherer_;
  bool has_origins_ = false;  // whether the gatherer's step is one of this plan
  Stats stats_;
  std::vector<std::uint64_t*> sources_;  // the plan's counts in stats_
};

}  // namespace feedline
