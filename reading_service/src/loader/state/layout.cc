#include "loader/state/layout.h"

#include <fmt/core.h>

#include <array>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/pipes/internal/exclusions.h"
#include "feedline/pipes/internal/routes.h"

namespace feedline::loading {
namespace {

const char* name_of(Uneven uneven) {
  static constexpr std::array kNames{"balance", "mask", "drop", "allow"};
  return kNames[static_cast<std::size_t>(uneven)];
}

/// Why the samples after `start` cannot be balanced, if that is known before reading any.
std::string obstacle(const engine::Plan& plan, const Layout& layout, const Position& start) {
  const schedule::StepRule& rule = layout.rule;
  const engine::Length length = plan.length(layout.lanes);
  if (rule.uneven != Uneven::kBalance || rule.world == 1 || rule.drop_last || length.endless() ||
      layout.splits || !start.absent.is_none()) {
    return {};
  }
  if (!length.known()) {
    if (rule.batch > 1) return {};
    return fmt::format(
        "each element from {} is a step of its own, and their number is not known to be a multiple "
        "of the ranks'",
        plan[plan.spine()].traits().name);
  }
  const std::uint64_t left =
      plan.indexed() ? samples_left(plan, start, rule.batch > 1 ? rule.world + 1 : length.count)
                     : length.count - std::min(start.samples, length.count);
  if (left % rule.world == 0 || (rule.batch > 1 && left > rule.world)) return {};
  return fmt::format("there are {} {}{} for {} ranks", left,
                     rule.batch > 1 ? "samples" : "elements of one step each",
                     start.samples > 0 ? " left" : "", rule.world);
}

std::string describe_exclusions(const engine::Plan& plan) {
  const auto& exclusions = plan.exclusions();
  if (!exclusions) return "none";
  return fmt::format("{} ({:016x})", exclusions->entries().size(), exclusions->digest());
}

std::string describe(const Layout& layout, const Position& start) {
  if (layout.independent) return "its own";
  std::string text = fmt::format("{} samples into the epoch", start.samples);
  if (start.skip_steps > 0) text += fmt::format(" and {} steps on", start.skip_steps);
  if (!start.lanes) return text;
  Digest digest;
  for (const LanePosition& lane : *start.lanes)
    digest.add_number(lane.taken).add_number(lane.begun);
  return fmt::format("{} ({})", text, digest.hex());
}

/// The body's length in a whole epoch, without the records that are excluded.
engine::Length kept_length(const engine::Plan& plan, std::uint64_t lanes, const Position& start) {
  const engine::Length length = plan.length(lanes);
  if (!plan.exclusions() || length.endless()) return length;
  if (plan.indexed()) return engine::Length::of(samples_left(plan, start, length.count));
  const engine::Length all = engine::Plan(plan, nullptr).length(lanes);
  const auto lost = plan.exclusions()->lost_per_epoch();
  return all.known() && lost ? engine::Length::of(all.count - std::min(*lost, all.count)) : length;
}

/// Under version 1, a lane that had not left its first window saved no position, and so not the
/// size of `bucketbatch`'s blocks, which depends on the layout.
void check_first_buckets(const engine::Plan& plan, const Layout& layout, const Position& position) {
  const schedule::StepRule& rule = layout.rule;
  if (position.version > 1 || !position.lanes || plan.batch() == engine::kNoStage ||
      !plan[plan.body()].traits().signature.starts_with("bucketbatch")) {
    return;
  }
  const std::uint64_t ranks = position.owner ? 1 : rule.world;
  const std::uint64_t first_window = (ranks * (rule.batch + 1)) / position.lanes->size() + 2;
  const std::uint64_t batches = position.batches / rule.world * ranks;
  const bool were_full = std::ranges::none_of(*position.lanes, &LanePosition::dry) && batches > 0 &&
                         position.samples % batches == 0;
  for (const LanePosition& lane : *position.lanes) {
    if (lane.dry || !lane.mark.from.is_none() || lane.mark.skip == 0) continue;
    if (position.batches % rule.world == 0 && lane.mark.skip <= first_window &&
        (!were_full || position.samples / batches == rule.batch)) {
      continue;
    }
    throw StateError(
        "this state is of version 1 and from the first steps of an epoch, so it does not say how "
        "large the buckets of bucketbatch were. Resume it with the same world size and batch size, "
        "or start the epoch again.");
  }
}

/// The steps of a rank that delivers only its own lanes, if their lengths are known.
std::optional<std::uint64_t> own_steps(const engine::Plan& plan, const Layout& layout,
                                       std::uint64_t rank) {
  std::uint64_t samples = 0;
  for (std::uint64_t lane = rank; lane < layout.lanes; lane += layout.rule.world) {
    const auto length = engine::lane_length(plan, lane, {layout.lanes, kStateVersion});
    if (!length) return std::nullopt;
    samples += *length;
  }
  const schedule::StepRule alone{.batch = layout.rule.batch, .drop_last = layout.rule.drop_last};
  return alone.steps_of(samples, 0);
}

/// For the policies under which a rank's steps follow the lengths of lanes.
std::optional<std::uint64_t> steps_by_lanes(const engine::Plan& plan, const Layout& layout) {
  auto steps = own_steps(plan, layout, layout.rank);
  if (!steps || layout.independent) return steps;
  if (layout.lanes % layout.rule.world != 0) {
    return layout.rule.steps_of(plan.length(layout.lanes).count, layout.rank);
  }
  // No rank has fewer samples than the last.
  return own_steps(plan, layout, layout.rule.world - 1);
}

}  // namespace

Layout lay_out(const engine::Plan& plan, Uneven uneven, const Ranks& ranks, std::uint64_t lanes,
               const Position& start) {
  Layout layout{
      .rule = {.batch = plan.batch_size(), .uneven = uneven, .drop_last = plan.drop_last()}};
  schedule::StepRule& rule = layout.rule;
  if (plan.sharded()) {
    layout.rank = static_cast<std::uint64_t>(ranks.rank);
    rule.world = static_cast<std::uint64_t>(ranks.world_size);
    layout.lanes = plan.settings().lanes.value_or(lanes > 0 ? lanes : rule.world);
  }
  // No epoch can tell such a batch size from a larger one, whose products would overflow.
  rule.batch = std::min(rule.batch, engine::Length::kMax / 4 / rule.world);
  if (plan.sharded() && plan.any(&engine::Traits::own_share)) layout.lanes = rule.world;

  // A position of one rank's own comes from an epoch whose steps were not made equal.
  const bool has_groups = plan.groups() != engine::kNoStage;
  layout.splits = has_groups && uneven == Uneven::kBalance && rule.world > 1 && ranks.connect &&
                  !start.owner && !plan.length(layout.lanes).endless();
  layout.spine =
      layout.splits || (has_groups && start.is_inside_group()) ? plan.groups() : plan.spine();
  if (!plan.any(&engine::Traits::batching)) {
    // The count in one rank's own position says nothing about what is left for all.
    const Position counted = start.owner ? Position{} : start;
    // Under version 1, no stream of files had a length that could be balanced.
    const bool was_unknown = start.version == 1 && start.owner && rule.world > 1 &&
                             uneven == Uneven::kBalance && plan.length(layout.lanes).known();
    // Ranks that do not communicate cannot balance a stream, whatever its length.
    const bool are_apart = uneven == Uneven::kBalance && rule.world > 1 && !ranks.connect &&
                           !plan.indexed() && plan.length(layout.lanes).known();
    if (was_unknown || are_apart || !obstacle(plan, layout, counted).empty()) {
      rule.uneven = Uneven::kAllow;
    }
  }
  layout.independent = !plan.indexed() && plan.sharded() &&
                       (rule.uneven == Uneven::kAllow || (rule.world > 1 && !ranks.connect));
  // Ranks that cannot hand samples over each need lanes of their own.
  if (layout.independent && !start.lanes && !plan.settings().lanes &&
      layout.lanes % rule.world != 0) {
    layout.lanes = rule.world;
  }
  return layout;
}

void check_policy(const engine::Plan& plan, const Layout& layout, const Position& start) {
  if (layout.independent && layout.rule.uneven != Uneven::kAllow &&
      !plan.length(layout.lanes).endless()) {
    throw UnevenError(fmt::format(
        "uneven=\"{}\" on a finite stream needs ranks that communicate, and these cannot, as when "
        "rank and world_size are given. Pass uneven=\"allow\", or run under mpirun or torchrun.",
        name_of(layout.rule.uneven)));
  }
  if (plan.any(&engine::Traits::own_share) &&
      plan.settings().lanes.value_or(layout.lanes) != layout.lanes) {
    throw std::invalid_argument(fmt::format(
        "a source with sharded=True has one lane for each of the {} ranks, but another shard point "
        "of the pipe asks for lanes={}",
        layout.lanes, *plan.settings().lanes));
  }
  if (plan.indexed()) check_claimed_length(plan, 1, plan.length(1).count);
  const std::string reason = obstacle(plan, layout, start);
  if (!reason.empty()) schedule::refuse_balance(reason, layout.rule.batch == 1);
}

void check_claimed_length(const engine::Plan& plan, std::uint64_t lanes, std::uint64_t samples) {
  if (!plan.any(&engine::Traits::claims_length) || plan.options().skip_errors) return;
  const auto expect = [](std::uint64_t claimed, std::uint64_t actual, const char* unit) {
    if (claimed == actual) return;
    throw DataError(
        fmt::format("set_length() is wrong: the pipe has {} {}, not {}", actual, unit, claimed));
  };
  if (plan.length(lanes).known()) expect(plan.length(lanes).count, samples, "samples");
  if (const auto batches = plan.claimed_batches()) {
    const schedule::StepRule alone{.batch = plan.batch_size(), .drop_last = plan.drop_last()};
    expect(*batches, alone.steps_of(samples, 0), "batches");
  }
}

std::optional<std::uint64_t> most_claimed(const engine::Plan& plan, std::uint64_t lanes) {
  if (!plan.any(&engine::Traits::claims_length) || plan.options().skip_errors) return std::nullopt;
  if (plan.length(lanes).known()) return plan.length(lanes).count;
  const auto batches = plan.claimed_batches();
  std::uint64_t samples = 0;
  if (!batches || __builtin_mul_overflow(*batches, plan.batch_size(), &samples))
    return std::nullopt;
  return samples;
}

std::uint64_t samples_left(const engine::Plan& plan, const Position& position,
                           std::uint64_t enough) {
  const auto lost = plan.exclusions() ? plan.exclusions()->lost_per_epoch() : std::nullopt;
  if (lost && position.samples == 0) return plan.length(1).count - *lost;
  const std::uint64_t key = engine::epoch_key(position.seed, position.epoch);
  return engine::KeptPositions(plan, key, position.samples).left(enough);
}

std::uint64_t count_steps(const engine::Plan& plan, const Layout& layout, const Position& start) {
  const schedule::StepRule& rule = layout.rule;
  const engine::Length length = kept_length(plan, layout.lanes, start);
  if (length.endless()) throw TypeError("this loader's pipe is endless, so it has no length");
  // Under these, a rank's steps follow the sizes of its own lanes.
  const bool by_lanes =
      !plan.indexed() && rule.world > 1 && (layout.independent || rule.uneven == Uneven::kDrop);
  const auto batches = plan.options().skip_errors ? std::nullopt : plan.claimed_batches();
  if (const auto steps = by_lanes ? steps_by_lanes(plan, layout) : std::nullopt) return *steps;
  if (by_lanes || (!length.known() && !batches)) {
    throw TypeError("this loader reads a stream whose number of steps is not known in advance");
  }
  // Whatever the size of the last batch, the steps are as many as if it were full.
  return rule.steps_of(length.known() ? length.count : *batches * rule.batch, layout.rank);
}

Position skip_ahead(const engine::Plan& plan, const schedule::StepRule& rule, Position position,
                    std::uint64_t steps) {
  if (!plan.indexed()) {
    position.skip_steps += steps;
    position.skip_size = rule.full();
    return position;
  }
  for (;;) {
    engine::KeptPositions kept(plan, engine::epoch_key(position.seed, position.epoch),
                               position.samples);
    const std::uint64_t most_steps = std::min(steps, engine::Length::kMax / rule.full());
    const auto stretch =
        rule.advance(kept.left(most_steps * rule.full() + rule.lookahead()), steps);
    if (stretch.steps == steps || (stretch.steps == 0 && position.samples == 0)) {
      kept.take(stretch.samples);
      position.samples = kept.position();
      position.batches += stretch.steps * rule.world;
      return position;
    }
    const bool are_alike = position.samples == 0 && !plan.exclusions();
    const std::uint64_t epochs = are_alike ? (steps - 1) / stretch.steps : 1;
    steps -= epochs * stretch.steps;
    position = position.start_of(position.epoch + epochs);
  }
}

void check_fit(const engine::Plan& plan, const Layout& layout, const State& state) {
  const Position& position = state.position;
  if (position.lanes && state.lanes != layout.lanes && plan.any(&engine::Traits::own_share)) {
    throw StateError(fmt::format(
        "the state was saved inside an epoch at world size {}, and this is world size {}. A source "
        "with sharded=True decides each rank's share itself, so that epoch must end on as many "
        "ranks. To resume on any number, let it yield all items and call sharding_filter().",
        state.lanes, layout.lanes));
  }
  if (position.is_inside_group() && plan.groups() == engine::kNoStage) {
    throw StateError(
        "the state was saved inside a batch that was split for equal steps, so this epoch must end "
        "with no other stage than maps after that batch");
  }
  if (position.lanes && state.lanes != layout.lanes) {
    throw StateError(
        fmt::format("the state has {} lanes, and the pipe asks for {}", state.lanes, layout.lanes));
  }
  if (position.owner && *position.owner != OwnerRank{layout.rank, layout.rule.world}) {
    throw StateError(fmt::format(
        "the state was saved by rank {} at world size {}, and this is rank {} at world size {}. "
        "Under uneven=\"allow\", or without communication, each rank of a stream needs its own "
        "state and the same world size.",
        position.owner->rank, position.owner->world, layout.rank, layout.rule.world));
  }
  if (position.owner && position.owner->world > 1 && !layout.independent) {
    throw StateError(
        "the state holds only this rank's lanes, so this epoch needs uneven=\"allow\"");
  }
  if (position.skip_steps > 0 && !plan.indexed() && position.skip_size != layout.rule.full()) {
    throw StateError(
        "the state was saved right after skip() on a stream, so it needs the same global batch "
        "size");
  }
  check_first_buckets(plan, layout, position);
}

std::string warning_for(const engine::Plan& plan, Uneven uneven, const Ranks& ranks,
                        const Layout& layout) {
  if (ranks.world_size > 1 && !plan.sharded()) {
    return fmt::format(
        "this process is one of {} ranks, but the pipe has no sharding_filter(), so every rank "
        "gets every sample",
        ranks.world_size);
  }
  if (uneven == layout.rule.uneven) return {};
  return "the pipe has no batch stage, so the ranks' step counts may differ, as under "
         "uneven=\"allow\". Add batch(), or name a policy with uneven=.";
}

Terms terms_of(const engine::Plan& plan, const Layout& layout, const Position& start) {
  return {{"seed", std::to_string(start.seed)},
          {"pipe", plan.outline()},
          {"dataset or file list", plan.data()},
          {"replay buffer", plan.versions()},
          {"list of excluded records", describe_exclusions(plan)},
          {"epoch", std::to_string(start.epoch)},
          {"uneven policy", name_of(layout.rule.uneven)},
          {"on_error", plan.options().skip_errors ? "skip" : "raise"},
          {"number of lanes", plan.indexed() ? "none" : std::to_string(layout.lanes)},
          {"position", describe(layout, start)}};
}

std::string explain_layout(const engine::Plan& plan, const Layout& layout,
                           std::size_t memory_limit) {
  const std::string kind = plan.indexed() ? "indexed"
                                          : fmt::format("stream of {} lane{}", layout.lanes,
                                                        layout.lanes == 1 ? "" : "s");
  return fmt::format("{}; rank {} of {}; batch size {}; uneven=\"{}\"; memory_limit {}\n", kind,
                     layout.rank, layout.rule.world, layout.rule.batch, name_of(layout.rule.uneven),
                     engine::in_units(static_cast<double>(memory_limit)));
}

}  // namespace feedline::loading
