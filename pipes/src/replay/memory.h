#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/pipes/replay_buffer.h"

namespace feedline::engine {

/// What a replay buffer holds at one time.
struct Memory {
  /// Element `index` of the pipe of update number `task`.
  struct Reference {
    std::uint64_t task = 0;
    std::uint64_t index = 0;
  };

  /// A uniform sample of those that were offered with one label, or of all where labels are
  /// ignored.
  struct Reservoir {
    /// Plain JSON data.
    Value label{};
    std::uint64_t seen = 0;
    std::vector<Reference> kept{};
  };

  struct Task {
    std::string fingerprint;
    /// Null if nothing of it is kept, or if it was not named when a state was loaded.
    NodePtr pipe{};
  };

  /// All that is kept, and how much of that is each task's.
  std::vector<Reference> references() const;
  std::vector<std::uint64_t> counts() const;

  std::uint64_t capacity = 0;
  ReplayPolicy policy = ReplayPolicy::kReservoir;
  std::uint64_t seed = 0;
  std::vector<Task> tasks{};
  std::vector<Reservoir> reservoirs{};
};

/// Tells a pipe from others whose elements stand elsewhere, as far as a loader's state could.
std::string fingerprint_of(const Pipe& pipe);

/// Offers the `size` elements of the last of `memory.tasks`. `labels` is empty, or has one for
/// each. Without labels, the time does not depend on `size`.
void admit(Memory& memory, std::uint64_t size, const List& labels);

/// The format that docs/reference/states.md describes.
Value encode_memory(const Memory& memory);

/// Without pipes. Throws StateError unless it is the state of a buffer like `own`.
Memory decode_memory(const Value& state, const Memory& own);

}  // namespace feedline::engine
