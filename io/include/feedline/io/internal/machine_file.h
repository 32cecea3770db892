#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/descriptor.h"

namespace feedline::io {

/// A file in memory that one user's processes on a machine share, and that goes with the last of
/// them. Each holder listens on an abstract Unix socket that is named after the file. Nothing is
/// sent there. It only tells a newcomer the holder's process id, and needs no clean-up. A process
/// that cannot reach the others has a file of its own.
class MachineFile {
 public:
  /// Opens the file that is held under `label` and `key`, if `suits` accepts its descriptor.
  /// Otherwise it offers the result of `make`, which is a memfd with the name `label`. Either
  /// function may be called several times.
  MachineFile(std::string_view label, std::string_view key, const std::function<Descriptor()>& make,
              const std::function<bool(int)>& suits);

  int descriptor() const noexcept { return file_.get(); }

 private:
  /// Sets `errno` if it fails.
  bool listen_at(int place);

  std::string name_;
  Descriptor file_;
  Descriptor socket_;
  std::optional<KeptFromChildren> kept_;
};

}  // namespace feedline::io
