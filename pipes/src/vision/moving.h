#pragma once

#include <string>
#include <vector>

#include "operators/per_sample/column_check.h"

namespace feedline::vision {

/// A Function that may move pixels at random, so that two columns that it is mapped over in turn
/// would not line up.
class Moving : public engine::ColumnCheck {
 public:
  /// The names of its steps that do so.
  virtual std::vector<std::string> random_moves() const = 0;

  std::string warning(const Column& column, const Function& earlier,
                      const Column& other) const final;
};

}  // namespace feedline::vision
