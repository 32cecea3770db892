#pragma once

#include "feedline/core/value.h"

namespace feedline {

/// Gives batches a form that a language binding turns into its own objects more quickly. That moves
/// work from the consumer's thread to the loader's. Any thread may call it.
class BatchPreparer {
 public:
  virtual ~BatchPreparer() = default;

  /// A quick guess at whether `prepare` is worth its while.
  virtual bool gains_from(const Value& batch) const noexcept = 0;

  /// It must leave the batch's tensors where they are.
  virtual Value prepare(const Value& batch) const = 0;
};

}  // namespace feedline
