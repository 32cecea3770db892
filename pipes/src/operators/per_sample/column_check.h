#pragma once

#include <optional>
#include <string>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// A Function that can tell when it is a mistake to map it over one column after another.
class ColumnCheck {
 public:
  virtual ~ColumnCheck() = default;

  /// A warning about mapping this over `column`, where `earlier` was mapped over `other`. It is
  /// empty if all is well.
  virtual std::string warning(const Column& column, const Function& earlier,
                              const Column& other) const = 0;
};

/// A Function that can tell when an earlier one makes values that do not suit it.
class MakerCheck {
 public:
  virtual ~MakerCheck() = default;

  /// Asked about each function whose results lead to this one's input, from the nearest on, until
  /// it answers. The answer is empty if all is well. `fused` says that the two run as one.
  virtual std::optional<std::string> warning(const Function& maker, bool fused) const = 0;
};

}  // namespace feedline::engine
