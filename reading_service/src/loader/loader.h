#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "loader/peers/gather.h"
#include "loader/state/layout.h"
#include "loader/steps/feeder.h"

namespace feedline {

/// What a DataLoader and its iterators share: the position, and whatever runs to advance it. It
/// holds no lock while it waits or calls a user's code. See DataLoader for the methods.
class Loader {
 public:
  Loader(const Pipe& pipe, LoaderOptions options);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  enum class Reading : std::uint8_t { kTake, kPeek };

  /// The next step of the iterator that holds `ticket`, which is 0 until this call binds it.
  std::optional<Value> next(std::uint64_t& ticket, Reading reading);

  /// The iterator that holds `ticket` is gone.
  void drop(std::uint64_t ticket) noexcept;

  std::uint64_t epoch() const;
  Ranks ranks() const;
  std::uint64_t size() const;
  void set_epoch(std::uint64_t epoch);
  void seed(std::uint64_t seed);
  void set_pipe(const Pipe& pipe);
  void skip(std::uint64_t steps);
  Value state() const;
  void load_state(const Value& value);
  Value gather(const Value& outputs);
  Stats stats() const;
  void start_trace(const std::string& path);
  void stop_trace() { recorder_.stop_trace(); }
  std::string explain() const;
  void shutdown();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Position = loading::Position;

  struct Course {
    Pipe pipe;
    engine::PlanPtr plan;
  };

  /// Throws in a forked child, which has none of the threads and must not touch the connections.
  Lock lock() const;
  loading::Layout layout_at(const engine::Plan& plan, const Position& position) const;
  loading::State state_at(const engine::Plan& plan, const Position& position) const;
  loading::State fitted(const engine::Plan& plan, const Value& value) const;

  /// The course as it is, and as it would be with the replay buffers' present contents.
  Course course() const;
  Course fresh_course() const;

  /// Ends the running iterator if the plan is another. `course` gets the old one, since letting go
  /// of that may wait for an interpreter's lock.
  void change_course(const Lock& held, Course& course);
  void follow_buffers();
  void name_sources();

  [[noreturn]] static void throw_invalidated(bool closed);
  bool in_forked_child() const;
  std::uint64_t bind();
  std::optional<Value> step(std::uint64_t ticket, Reading reading);
  bool pass_over(const loading::StepFacts& facts);
  bool carry_skip(const Position& end);
  void count(const loading::StepFacts& facts);
  std::shared_ptr<loading::Runtime> connect(const Course& course, const Ranks& ranks);
  void start(std::uint64_t ticket, const Position& position);
  void poll() const;
  loading::PeerChannel::Waiter waiter(const char* doing, double timeout) const;

  /// Ends the iterator, tells the peers, and throws `error`.
  [[noreturn]] void fail(std::uint64_t ticket, const std::exception_ptr& error);

  /// Ends the running iterator. `how` is what the peers are told.
  void stop(const Lock& held, const std::string& how);
  void leave_early(const Lock& held);

  Position skipped(const engine::Plan& plan, Position position, std::uint64_t steps) const;

  Course course_;  // guarded by mutex_
  const LoaderOptions options_;
  stats::Recorder recorder_;

  mutable std::mutex mutex_;               // guards the rest
  std::optional<Ranks> ranks_;             // fixed once the loader has started
  std::atomic<std::uint64_t> process_{0};  // that started it
  std::shared_ptr<loading::Runtime> runtime_;
  std::shared_ptr<loading::Feeder> feeder_;
  bool closed_ = false;
  bool warned_ = false;

  Position current_;  // after the last step delivered
  Position coming_;   // where the next iterator starts
  std::uint64_t lanes_ = 0;
  std::uint64_t tickets_ = 0;
  std::uint64_t running_ = 0;  // the ticket of the iterator in mid-epoch
  bool needs_start_ = false;   // whether it has yet to get a feeder for current_

  std::optional<loading::Delivery> peeked_;  // what the running feeder gave last, if not yet taken

  std::uint64_t unwanted_ = 0;     // steps of the running feeder that skip() passes over
  std::uint64_t skipped_out_ = 0;  // the ticket of an iterator whose epoch skip() has ended

  loading::Layout layout_;  // of the last run
  std::uint64_t run_ = 0;
  std::uint64_t gathers_ = 0;
  loading::KnownStructures structures_;
  loading::StepFacts last_step_;
  std::vector<TensorSpec> last_columns_;  // of its batch, if they could pass for samples
  std::optional<stats::ExecutorInfo> executors_;
  Stats stats_;
  std::vector<std::uint64_t*> sources_;  // the plan's counts in stats_
};

}  // namespace feedline
