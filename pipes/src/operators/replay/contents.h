#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "feedline/pipes/replay_buffer.h"

namespace feedline::engine {

/// What a replay buffer holds at one time.
struct BufferContents {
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

  struct Update {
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
  std::vector<Update> tasks{};
  std::vector<Reservoir> reservoirs{};
};

/// Tells a pipe from others whose elements stand elsewhere, as far as a loader's state could.
std::string fingerprint_of(const Pipe& pipe);

/// Offers the `size` elements of the last of `contents.tasks`. `labels` is empty, or has one for
/// each. Without labels, the time does not depend on `size`.
void admit(BufferContents& contents, std::uint64_t size, const List& labels);

/// The format that docs/reference/states.md describes.
Value encode_contents(const BufferContents& contents);

/// Without pipes. Throws StateError unless it is the state of a buffer like `own`.
BufferContents decode_contents(const Value& state, const BufferContents& own);

}  // namespace feedline::engine
