#pragma once

#include "feedline/core/value.h"

namespace feedline::engine {

/// What an `Adjustable` stage keeps in one lane, for all the cursors that it opens there in an
/// epoch.
struct LaneState {
  virtual ~LaneState() = default;

  /// As plain JSON data, which is None if there is nothing to keep. `shared` says that several
  /// cursors read the stage's one sequence, as all lanes do before the shard point.
  virtual Value save(bool shared) const = 0;

  /// Whether later stages may read ahead while they read again what was delivered before a resume.
  virtual bool allows_reading_ahead() const = 0;
};

}  // namespace feedline::engine
