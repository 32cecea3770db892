#include "feedline/pipes/internal/provenance.h"

#include <algorithm>
#include <array>

#include "feedline/core/errors.h"

namespace feedline::engine {
namespace {

using Kind = Lineage::Kind;

constexpr std::array kKinds{Kind::kBatch, Kind::kTuple, Kind::kBlend};
constexpr int kDeepestLineage = 256;

std::size_t kind_number(const Lineage& lineage) {
  const auto* kind = std::ranges::find_if(kKinds, [&](Kind each) { return lineage.is(each); });
  return static_cast<std::size_t>(kind - kKinds.begin());
}

Provenance with_sources(Provenance from, const std::function<StageId(StageId)>& change) {
  from.origin.source = change(from.origin.source);
  if (from.lineage.empty()) return from;
  std::vector<Provenance> parts;
  parts.reserve(from.lineage.parts().size());
  const Provenance* shared = nullptr;
  for (const Provenance& part : from.lineage.parts()) {
    // Neighbours that share a lineage go on sharing it.
    if (shared != nullptr && part.lineage.parts().data() == shared) {
      parts.push_back({with_sources({part.origin}, change).origin, parts.back().lineage});
    } else {
      parts.push_back(with_sources(part, change));
    }
    shared = part.lineage.parts().data();
  }
  return {from.origin, Lineage(kKinds.at(kind_number(from.lineage)), std::move(parts))};
}

}  // namespace

std::uint64_t batch_members(const Lineage& lineage) noexcept {
  return lineage.is(Kind::kBatch) ? lineage.parts().size() : 0;
}

Lineage mingled(const Provenance& batch, std::uint64_t count) {
  const Provenance any{batch.origin, Lineage(Kind::kBlend, {batch})};
  return {Kind::kBatch, std::vector(count, any)};
}

bool is_mingled(const Lineage& lineage) noexcept {
  const auto members = lineage.parts();
  return batch_members(lineage) > 1 && std::ranges::all_of(members, [&](const Provenance& member) {
           return member.lineage.is(Kind::kBlend) &&
                  member.lineage.parts().data() == members[0].lineage.parts().data();
         });
}

ItemProvenance::ItemProvenance(Provenance whole, std::uint64_t count)
    : whole_(std::move(whole)), by_member_(count > 0 && batch_members(whole_.lineage) == count) {
  if (!by_member_ && whole_.lineage.is(Kind::kBatch))
    whole_.lineage = Lineage(Kind::kBlend, {whole_});
}

Provenance ItemProvenance::operator[](std::uint64_t item) const {
  if (!by_member_) return whole_;
  Provenance member = whole_.lineage.parts()[item];
  member.origin.record |= whole_.origin.record & Origin::kGrouped;
  return member;
}

void change_sources(Sample& sample, const std::function<StageId(StageId)>& change) {
  sample.set_provenance(with_sources(sample.provenance(), change));
}

Taint taint_of(const Provenance& sample, const RecordTest& is_excluded) {
  if (sample.lineage.empty()) return is_excluded(sample.origin) ? Taint::kWhole : Taint::kNone;
  Taint least = Taint::kWhole;
  Taint most = Taint::kNone;
  for (const Provenance& part : sample.lineage.parts()) {
    const Taint taint = taint_of(part, is_excluded);
    least = std::min(least, taint);
    most = std::max(most, taint);
  }
  return least >= most || sample.lineage.is(Kind::kTuple) ? most : Taint::kPart;
}

/// The origin is followed by 0 for no lineage, by a kind's number from 1 and the parts, or by a
/// higher number for a lineage that came earlier.
void ProvenanceWriter::write(const Origin& origin, const Lineage& lineage) {
  out_.number(origin.source).number(origin.file).number(origin.record);
  if (lineage.empty()) return static_cast<void>(out_.number(0));
  const auto parts = lineage.parts();
  if (const auto known = written_.find(parts.data()); known != written_.end()) {
    return static_cast<void>(out_.number(1 + kKinds.size() + known->second));
  }
  out_.number(1 + kind_number(lineage)).number(parts.size());
  for (const Provenance& part : parts) write(part.origin, part.lineage);
  written_.emplace(parts.data(), written_.size());
}

Provenance ProvenanceReader::read(int depth) {
  const Origin origin{static_cast<StageId>(in_.number()), static_cast<std::uint32_t>(in_.number()),
                      in_.number()};
  const std::uint64_t tag = in_.number();
  if (tag == 0) return {origin};
  if (tag > kKinds.size() + read_.size() || depth > kDeepestLineage) {
    throw Error("a message from another process is damaged: it gives a sample no origin");
  }
  if (tag > kKinds.size()) return {origin, read_[tag - 1 - kKinds.size()]};
  std::vector<Provenance> parts;
  for (std::size_t left = in_.count(); left > 0; --left) parts.push_back(read(depth + 1));
  return {origin, read_.emplace_back(kKinds.at(tag - 1), std::move(parts))};
}

}  // namespace feedline::engine
