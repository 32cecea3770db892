#pragma once

#include <utility>

#include "feedline/core/object.h"
#include "operators/columns.h"

namespace feedline::vision {

/// The fields of a sample or a batch, to read and to replace. Each method throws DataError for a
/// field that is missing.
class Fields {
 public:
  explicit Fields(Value sample) : sample_(std::move(sample)), contents_(unpacked(sample_)) {}

  Value get(const Value& key) const { return engine::Columns(key).select(contents_); }

  const Value& all() const { return contents_; }

  void set(const Value& key, Value value) {
    contents_ = engine::Columns(key).with_result(std::move(contents_), std::move(value));
  }

  /// A named tuple or a mapping keeps its type.
  Value finish() && {
    if (!sample_.is(Value::Kind::kObject)) return std::move(contents_);
    return sample_.as_object()->repack(std::move(contents_));
  }

 private:
  Value sample_;
  Value contents_;
};

inline bool is_key(const Value& key) {
  return key.is(Value::Kind::kStr) || key.is(Value::Kind::kInt);
}

}  // namespace feedline::vision
