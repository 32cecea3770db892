// How the lanes of one rank find each other, so that they can share readers.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "feedline/pipes/internal/cursor.h"

namespace feedline::engine {

/// What the lanes of a rank share in one pass over one stage. Each has a seat, numbered from 0.
struct Party {
  virtual ~Party() = default;

  /// The lane will read no more, or will never come.
  virtual void leave(std::size_t seat) noexcept = 0;
};

inline std::size_t seat_of(const Context& context) {
  return context.lane.index / context.run().world;
}

inline std::uint64_t lane_in(const Context& context, std::size_t seat) {
  return seat * context.run().world + context.lane.index % context.run().world;
}

/// Whether a lane that falls far behind the others can get a reader of its own.
enum class Reread : std::uint8_t { kPossible, kImpossible };

/// The party that awaits the context's lane, or else a new one from `make`, which then awaits the
/// other lanes. The lane must call `leave` in the end.
std::shared_ptr<Party> join_party(const Context& context, Reread reread,
                                  const std::function<std::shared_ptr<Party>()>& make);

/// Counts the samples that one reader keeps for lanes that have yet to ask for them.
class Backlog {
 public:
  /// Without a way to read again, samples that do not fit the budget are an error.
  Backlog(const Context& context, Reread reread);
  ~Backlog() { *total_ -= hold_.bytes(); }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;

  /// Whether a lane for which `bytes` are kept may have more.
  bool has_room(std::size_t bytes) const noexcept;

  void add(std::size_t bytes) {
    *total_ += bytes;
    hold_.add(bytes);
  }
  void remove(std::size_t bytes) noexcept {
    *total_ -= bytes;
    hold_.remove(bytes);
  }

 private:
  BudgetPtr budget_;
  std::shared_ptr<std::size_t> total_;  // of all the rank's backlogs
  std::size_t least_;
  Hold hold_;
};

}  // namespace feedline::engine
