// The records that a run leaves out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/pipes/internal/provenance.h"
#include "feedline/pipes/internal/record_names.h"

namespace feedline::engine {

/// A list of records, and where one plan has them. The list only grows at its end, so a count of
/// entries stands for the list as it once was. Immutable.
class Exclusions {
 public:
  static constexpr std::size_t kNoEntry = ~std::size_t{0};

  /// The list `kept`, whose records the plan may lack, and then those of `added` that are new.
  /// Throws `std::invalid_argument` if one of `added` is no name of a record of the plan.
  Exclusions(const Plan& plan, std::vector<RecordName> kept, const List& added = {});

  const std::vector<RecordName>& entries() const noexcept { return entries_; }
  const RecordNames& names() const noexcept { return names_; }

  /// The list as plain JSON data, and a digest of that. `decode` throws StateError.
  const Value& encoded() const noexcept { return encoded_; }
  std::uint64_t digest() const noexcept { return digest_; }
  static std::vector<RecordName> decode(const Value& encoded);

  /// The record's place in the list, or kNoEntry.
  std::size_t entry_of(const RecordKey& key) const noexcept;
  std::size_t entry_of(const Origin& origin) const { return entry_of(names_.key_of(origin)); }

  /// By the first `count` entries.
  Taint taint_of(const Provenance& sample, std::size_t count = kNoEntry) const;

  /// How many samples the plan's body loses in a whole epoch, if arithmetic can tell.
  std::optional<std::uint64_t> lost_per_epoch() const noexcept { return lost_; }

 private:
  std::optional<std::uint64_t> count_lost(const Plan& plan) const;

  RecordNames names_;
  std::vector<RecordName> entries_;
  std::vector<std::pair<RecordKey, std::size_t>> keys_;  // sorted, each with its entry
  Value encoded_;
  std::uint64_t digest_ = 0;
  std::optional<std::uint64_t> lost_;
};

/// `plan` with the given exclusions in place of its own. The arguments are those of `Exclusions`.
PlanPtr excluding(const PlanPtr& plan, std::vector<RecordName> kept, const List& added = {});

/// The entries of the plan's exclusions, if it has any.
std::vector<RecordName> excluded_by(const Plan& plan);

}  // namespace feedline::engine
