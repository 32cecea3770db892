#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "feedline/pipes/pipe.h"

namespace feedline {
namespace engine {
struct BufferContents;
}

enum class ReplayPolicy : std::uint8_t {
  kReservoir,      ///< every sample so far is equally likely to be kept
  kClassBalanced,  ///< the classes share the room equally, and each is a reservoir
};

/// Samples of earlier tasks for `Pipe::replay`. It keeps references into their pipes, so a sample
/// is read and augmented anew whenever it is drawn. What it keeps depends on its arguments and
/// updates alone, so ranks that make the same calls agree. Copies refer to the same buffer.
/// Thread-safe.
class ReplayBuffer {
 public:
  /// Throws `std::invalid_argument`.
  explicit ReplayBuffer(std::int64_t capacity, ReplayPolicy policy = ReplayPolicy::kReservoir,
                        std::uint64_t seed = 0);

  /// Offers every sample of a finite, indexed pipe. Only `kClassBalanced` looks at labels.
  void update(const Pipe& pipe, const LabelOptions& options = {});

  std::uint64_t size() const;

  /// For each update so far, how many of its samples are kept.
  std::vector<std::uint64_t> counts() const;

  /// The references as plain JSON data.
  Value state_dict() const;

  /// A state holds no pipes, so `pipes` names those of its updates, in order. Without them, the
  /// buffer's own are used. Throws StateError, or leaves that to `replay` if pipes are missing.
  void load_state_dict(const Value& state, const std::vector<Pipe>& pipes = {});

  /// The contents as they stand, which later calls leave alone.
  std::shared_ptr<const engine::BufferContents> snapshot() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace feedline
