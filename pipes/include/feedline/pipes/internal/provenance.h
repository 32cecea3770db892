// What can be done with a sample's origin and lineage, whatever the plan.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "feedline/core/internal/wire.h"
#include "feedline/pipes/internal/sample.h"

namespace feedline::engine {

/// Where a source goes by several names, the bits of `Origin::source` from this one on say which,
/// counting from 1. See `RecordNames::name_branch`.
inline constexpr unsigned kBranchShift = 24;

inline StageId stage_of(const Origin& origin) noexcept {
  return origin.source & ((StageId{1} << kBranchShift) - 1);
}

inline bool same_record(const Origin& a, const Origin& b) noexcept {
  return stage_of(a) == stage_of(b) && a.file == b.file &&
         ((a.record ^ b.record) & ~Origin::kGrouped) == 0;
}

/// Calls `visit(origin)` for each record of a `Sample` or a `Provenance`.
template <class Traced, class Visit>
void for_each_record(const Traced& traced, const Visit& visit) {
  if (traced.lineage.empty()) return static_cast<void>(visit(traced.origin));
  for (const Provenance& part : traced.lineage.parts()) for_each_record(part, visit);
}

/// Tells the items that a user's code has made of a sample where they came from. If a batch has
/// given as many items as it had members, each is taken to come from the member in its place.
class ItemProvenance {
 public:
  /// `count` is the number of items, or 0 if that is not known.
  ItemProvenance(Provenance whole, std::uint64_t count);

  Provenance operator[](std::uint64_t item) const;

 private:
  Provenance whole_;
  bool by_member_;
};

/// How many members a batch has, or 0 for any other sample.
std::uint64_t batch_members(const Lineage& lineage) noexcept;

/// The lineage of `batch` once its `count` members have changed places: each stands for them all.
Lineage mingled(const Provenance& batch, std::uint64_t count);

/// Whether all of a batch's members are one and the same blend, as `mingled` makes them.
bool is_mingled(const Lineage& lineage) noexcept;

/// Gives each origin in the sample the source that `change` returns for its own.
void change_sources(Sample& sample, const std::function<StageId(StageId)>& change);

/// How much of a sample comes from records that are to be left out.
enum class Taint : std::uint8_t {
  kNone,
  kPart,   ///< leaving it out would lose other records
  kWhole,  ///< all of it, or a part that it cannot do without
};

using RecordTest = std::function<bool(const Origin&)>;
Taint taint_of(const Provenance& sample, const RecordTest& is_excluded);

/// Writes the provenance of one message's samples. A lineage that they share is written once.
class ProvenanceWriter {
 public:
  explicit ProvenanceWriter(WireWriter& out) : out_(out) {}

  /// The samples must live as long as the writer.
  void write(const Origin& origin, const Lineage& lineage);

 private:
  WireWriter& out_;
  std::map<const Provenance*, std::size_t> written_;
};

class ProvenanceReader {
 public:
  explicit ProvenanceReader(WireReader& in) : in_(in) {}

  /// Throws Error if the message is damaged.
  Provenance read(int depth = 0);

 private:
  WireReader& in_;
  std::vector<Lineage> read_;
};

}  // namespace feedline::engine
