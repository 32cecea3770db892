#include "feedline/pipes/internal/groups.h"

#include "feedline/core/random.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::engine {
namespace {

const List& members_of(const Value& group) {
  return (group.is(Value::Kind::kTuple) ? group[1] : group).as_list();
}

/// A group with the key of `whole`, if that has one.
Value regrouped(const Value& whole, List members) {
  return whole.is(Value::Kind::kTuple) ? Value::tuple({deep_copy(whole[0]), std::move(members)})
                                       : Value(std::move(members));
}

bool is_traced_by_member(const Sample& group) {
  const std::uint64_t count = batch_members(group.lineage);
  return count > 0 && group.value.is_sequence() && count == count_members(group);
}

void set_members(Sample& group, std::span<const Provenance> members) {
  group.lineage = Lineage(Lineage::Kind::kBatch, {members.begin(), members.end()});
}

}  // namespace

std::uint64_t count_members(const Sample& group) { return members_of(group.value).size(); }

Sample split_off(Sample& group, std::uint64_t count) {
  const Value whole = group.value;
  const List& members = members_of(whole);
  const auto cut = members.begin() + static_cast<std::ptrdiff_t>(count);
  Sample front = group;
  if (is_traced_by_member(group)) {
    set_members(group, front.lineage.parts().subspan(count));
    set_members(front, front.lineage.parts().first(count));
  }
  front.value = regrouped(whole, {members.begin(), cut});
  group.value = regrouped(whole, {cut, members.end()});
  front.weigh();
  group.weigh();
  return front;
}

void remove_members(Sample& group, const std::function<bool(const Provenance&)>& goes) {
  if (!is_traced_by_member(group)) return;
  List values;
  std::vector<Provenance> members;
  auto value = members_of(group.value).begin();
  for (const Provenance& member : group.lineage.parts()) {
    if (!goes(member)) {
      values.push_back(*value);
      members.push_back(member);
    }
    ++value;
  }
  group.value = regrouped(group.value, std::move(values));
  set_members(group, members);
  group.weigh();
}

void number_part(Sample& part, std::uint64_t first) {
  if (first > 0) part.occurrence = derive(part.occurrence, ~first);
}

}  // namespace feedline::engine
