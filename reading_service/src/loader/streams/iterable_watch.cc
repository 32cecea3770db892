#include "loader/streams/iterable_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "feedline/core/internal/wire.h"
#include "feedline/core/log.h"

namespace feedline::loading {
namespace {

/// Ranks that resume from different places leave some stretches without a match.
constexpr std::size_t kMostUnmatched = 4096;

/// A warning needs this many items as evidence, or all that the iterable has.
constexpr std::uint64_t kEnoughToDoubt = 32;

std::uint64_t ranks_with_lanes(const Layout& layout) {
  return std::min(layout.lanes, layout.rule.world);
}

}  // namespace

bool IterableWatch::is_needed(const engine::Plan& plan, const Layout& layout, const Peers& peers) {
  const auto is_iterable = [](const engine::Stage& stage) {
    return stage.traits().runs_reader() && stage.inputs.empty();
  };
  const std::uint64_t ranks = ranks_with_lanes(layout);
  return peers.channel != nullptr && ranks > 1 && layout.rank < ranks &&
         std::ranges::any_of(plan.stages(), is_iterable);
}

IterableWatch::IterableWatch(engine::EpochRun& run, const Layout& layout, Peers peers, bool in_step)
    : run_(run),
      peers_(std::move(peers)),
      previous_(static_cast<int>((layout.rank == 0 ? ranks_with_lanes(layout) : layout.rank) - 1)),
      next_(static_cast<int>((layout.rank + 1) % ranks_with_lanes(layout))),
      waits_(in_step) {
  run_.iterable_digests.emplace();
}

Tag IterableWatch::tag(std::uint64_t number) const {
  // skip() may take a run into later epochs.
  return {peers_.run, Topic::kIterableDigests, (run_.epoch << 40U) + number};
}

void IterableWatch::send() {
  if (sent_ > 0 && run_.iterable_digests->empty()) return;
  WireWriter out;
  for (const engine::IterableDigest& digest : std::exchange(*run_.iterable_digests, {})) {
    const engine::Trail& items = digest.items.trail();
    const std::uint64_t end = digest.last ? ~std::uint64_t{0} : items.end();
    out.number(end).number(digest.stage).number(digest.reader);
    out.number(items.first()).value(items.encode());
    own_[{end, digest.stage, digest.reader}] = digest;
  }
  peers_.channel->send(next_, tag(sent_++), std::move(out).finish());
}

void IterableWatch::receive(const std::string& message) {
  ++received_;
  for (WireReader in(message); !in.at_end();) {
    const StretchKey place{in.number(), static_cast<engine::StageId>(in.number()), in.number()};
    const std::uint64_t first = in.number();
    others_[place] = engine::Trail::decode(in.value(), first);
  }
}

void IterableWatch::compare() {
  if (std::exchange(waits_, false)) {
    const auto first =
        peers_.channel->receive({previous_}, tag(0), peers_.waiter(), IfLeft::kDoWithout);
    if (first[0]) receive(*first[0]);
  }
  while (const auto message = peers_.channel->try_receive(previous_, tag(received_)))
    receive(*message);

  for (auto own = own_.begin(); own != own_.end();) {
    const auto other = others_.extract(own->first);
    if (other) compare_stretch(own->second, other.mapped());
    own = other || own_.size() > kMostUnmatched ? own_.erase(own) : std::next(own);
  }
  while (others_.size() > kMostUnmatched) others_.erase(others_.begin());
}

void IterableWatch::compare_stretch(const engine::IterableDigest& own, const engine::Trail& other) {
  using engine::Likeness;
  const engine::Traits& traits = (*run_.plan)[own.stage].traits();
  const engine::Trail& items = own.items.trail();
  const bool is_enough = own.last || items.size() >= kEnoughToDoubt;
  const std::string ranks = fmt::format("ranks {} and {}", std::min(previous_, run_.rank),
                                        std::max(previous_, run_.rank));
  if (traits.own_share()) {
    if (items == other && is_enough && own.items.varies() && !std::exchange(warned_, true)) {
      warn(fmt::format(
          "{} has sharded=True, but it yields the same items on {}. Unless those stand for other "
          "samples on each rank, every sample comes once for each rank. Leave sharded=True out, "
          "and "
          "call sharding_filter().",
          traits.name, ranks));
    }
    return;
  }

  constexpr const char* kRemedy =
      "Give it the same seed on every rank. If it yields only this rank's share, wrap it with "
      "sharded=True and leave sharding_filter() out. If it only augments at random, do that in a "
      "map.";
  const Likeness likeness =
      items.end() == other.end() ? own.items.compare(other) : Likeness::kOtherSamples;
  if (likeness > Likeness::kDoubtful) {
    throw DistributedError(fmt::format(
        "{} {} on {}. Each rank keeps its part of what must be one sequence, so samples would be "
        "lost and repeated. {}",
        traits.name,
        items.end() == other.end()
            ? fmt::format("yields different items, among its first {},", items.end())
            : fmt::format("ends after {} and after {} items", other.end(), items.end()),
        ranks, kRemedy));
  }
  if (likeness == Likeness::kDoubtful && is_enough && !std::exchange(warned_, true)) {
    warn(fmt::format(
        "{} yields different values on {}, and no field shows that they are the same samples. If "
        "they are not, samples are lost and repeated. {}",
        traits.name, ranks, kRemedy));
  }
}

}  // namespace feedline::loading
