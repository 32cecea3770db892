#include "feedline/pipes/internal/groups.h"

#include "feedline/core/random.h"

namespace feedline::engine {
namespace {

const List& members_of(const Value& group) {
  return (group.is(Value::Kind::kTuple) ? group[1] : group).as_list();
}

}  // namespace

std::uint64_t count_members(const Sample& group) { return members_of(group.value).size(); }

Sample split_off(Sample& group, std::uint64_t count) {
  const Value whole = group.value;
  const auto part = [&](List members) {
    return whole.is(Value::Kind::kTuple) ? Value::tuple({deep_copy(whole[0]), std::move(members)})
                                         : Value(std::move(members));
  };
  const List& members = members_of(whole);
  const auto cut = members.begin() + static_cast<std::ptrdiff_t>(count);
  Sample front = group;
  front.value = part({members.begin(), cut});
  group.value = part({cut, members.end()});
  front.weigh();
  group.weigh();
  return front;
}

void number_part(Sample& part, std::uint64_t first) {
  if (first > 0) part.occurrence = derive(part.occurrence, ~first);
}

}  // namespace feedline::engine
