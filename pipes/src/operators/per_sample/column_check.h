#pragma once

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

}  // namespace feedline::engine
