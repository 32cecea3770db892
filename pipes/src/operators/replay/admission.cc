// Which samples a replay buffer keeps.

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "feedline/core/internal/digest.h"
#include "feedline/core/internal/permutation.h"
#include "operators/replay/contents.h"

namespace feedline::engine {
namespace {

std::uint64_t label_hash(const Value& label) { return Digest().add_value(label).value(); }

/// Bytes are no JSON data, and only need telling apart.
Value plain_label(const Value& label) {
  return label.is(Value::Kind::kBytes) ? Value(List{Digest().add_value(label).hex()}) : label;
}

/// The positions with each reservoir's label. Reservoirs are added for new labels.
std::vector<std::vector<std::uint64_t>> sort_into_reservoirs(BufferContents& contents,
                                                             const List& labels) {
  std::unordered_map<std::uint64_t, std::size_t> numbers;
  for (const BufferContents::Reservoir& reservoir : contents.reservoirs) {
    numbers.emplace(label_hash(reservoir.label), numbers.size());
  }
  std::vector<std::vector<std::uint64_t>> members(contents.reservoirs.size());
  for (std::size_t position = 0; position < labels.size(); ++position) {
    const Value label = plain_label(labels[position]);
    const auto [entry, is_new] = numbers.try_emplace(label_hash(label), members.size());
    if (is_new) {
      contents.reservoirs.push_back({label});
      members.emplace_back();
    }
    members[entry->second].push_back(position);
  }
  return members;
}

/// Equal shares, but that small classes leave what they cannot fill to the others. A fixed random
/// order of the labels settles the remainder, so no class's share ever grows.
std::vector<std::uint64_t> share_room(const BufferContents& contents,
                                      const std::vector<std::uint64_t>& sizes) {
  const auto filled = [&](std::uint64_t level) {
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes) total += std::min(size, level);
    return total;
  };
  std::uint64_t level = 0;
  for (std::uint64_t step = std::bit_floor(contents.capacity); step > 0; step /= 2) {
    if (filled(level + step) <= contents.capacity) level += step;
  }
  std::vector<std::pair<std::uint64_t, std::size_t>> order;
  order.reserve(sizes.size());
  for (const BufferContents::Reservoir& reservoir : contents.reservoirs) {
    order.emplace_back(derive(contents.seed, label_hash(reservoir.label)), order.size());
  }
  std::ranges::sort(order);
  std::uint64_t spare = contents.capacity - filled(level);
  std::vector<std::uint64_t> shares(sizes.size());
  for (const auto& [priority, number] : order) {
    const std::uint64_t extra = sizes[number] > level && spare > 0 ? 1 : 0;
    shares[number] = std::min(sizes[number], level) + extra;
    spare -= extra;
  }
  return shares;
}

/// Makes `reservoir` a uniform sample of `share` among those it has seen and `offered` more. Drops
/// old ones, and returns how many of the new to take.
std::uint64_t make_room(BufferContents::Reservoir& reservoir, std::uint64_t offered,
                        std::uint64_t share, Rng& rng) {
  std::uint64_t old = 0;
  for (std::uint64_t drawn = 0; drawn < share; ++drawn) {
    old += rng.below(reservoir.seen + offered - drawn) < reservoir.seen - old ? 1 : 0;
  }
  rng.shuffle(std::span(reservoir.kept));
  reservoir.kept.resize(std::min<std::uint64_t>(old, reservoir.kept.size()));
  reservoir.seen += offered;
  return std::min(offered, share - reservoir.kept.size());
}

}  // namespace

void admit(BufferContents& contents, std::uint64_t size, const List& labels) {
  if (size == 0) return;
  if (labels.empty()) contents.reservoirs.resize(1);
  const auto members = sort_into_reservoirs(contents, labels);
  const auto offered = [&](std::size_t i) { return labels.empty() ? size : members[i].size(); };

  std::vector<std::uint64_t> sizes(members.size());
  for (std::size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = contents.reservoirs[i].seen + offered(i);
  const std::vector<std::uint64_t> shares = share_room(contents, sizes);

  const std::uint64_t task = contents.tasks.size() - 1;
  Rng rng(derive(scramble(contents.seed), task));
  for (std::size_t i = 0; i < shares.size(); ++i) {
    BufferContents::Reservoir& reservoir = contents.reservoirs[i];
    const std::uint64_t taken = make_room(reservoir, offered(i), shares[i], rng);
    if (taken == 0) continue;
    const Permutation choice(offered(i), rng());
    for (std::uint64_t n = 0; n < taken; ++n) {
      reservoir.kept.push_back({task, labels.empty() ? choice(n) : members[i][choice(n)]});
    }
  }
}

}  // namespace feedline::engine
