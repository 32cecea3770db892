#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "feedline/pipes/pipe.h"

// What `labels_of` builds on, and what is built on it.

namespace feedline::engine {

/// An indexed node that can give a column without making whole samples.
class LabelSource {
 public:
  virtual ~LabelSource() = default;

  /// A pipe of the same length and order that is cheaper to read, and whose samples have at least
  /// `column`. Nothing if there is none.
  virtual std::optional<Pipe> narrowed(const Column& column) const = 0;
};

/// Where `sample`, unpacked, has its label: `label_col`, but for a pair, which needs none named.
Column label_place(const Value& sample, const Column& label_col);

/// Throws `std::invalid_argument`, naming `user`, unless `pipe` is indexed and finite.
void require_labelled(const Pipe& pipe, const char* user);

/// Each item of a list or a tensor as an int, a str or bytes. Throws TypeError, naming `argument`.
List as_labels(const Value& values, const char* argument);

/// `options.labels`, checked against `pipe`, or else what `labels_of` finds.
List labels_for(const Pipe& pipe, const LabelOptions& options, const char* user);

/// The positions in a list of labels, grouped by class. Classes are numbered in the order of their
/// labels, with ints before strings. Immutable.
class Classes {
 public:
  explicit Classes(const List& labels);

  std::size_t size() const noexcept { return labels_.size(); }
  const Value& label(std::size_t number) const { return labels_[number]; }

  /// The class's positions, in ascending order.
  std::span<const std::uint64_t> members(std::size_t number) const {
    return std::span(members_).subspan(starts_[number], starts_[number + 1] - starts_[number]);
  }

  std::optional<std::size_t> find(const Value& label) const;

  /// Changes whenever a position changes its class.
  std::uint64_t digest() const noexcept { return digest_; }

 private:
  List labels_;
  std::vector<std::uint64_t> starts_;
  std::vector<std::uint64_t> members_;
  std::uint64_t digest_ = 0;
};

}  // namespace feedline::engine
