#pragma once

#include "feedline/reading_service/data_loader.h"
#include "loader/steps/step_source.h"

// Pure functions that derive a Layout from a plan, the `uneven` policy and the ranks, and check it.

namespace feedline::loading {

/// `lanes` is the number kept from earlier runs, or 0. It makes no check.
Layout lay_out(const engine::Plan& plan, Uneven uneven, const Ranks& ranks, std::uint64_t lanes,
               const Position& start);

/// Throws UnevenError unless the policy can be met from `start` on.
void check_policy(const engine::Plan& plan, const Layout& layout, const Position& start);

/// Throws DataError if a `set_length` does not fit the body's having `samples` over all `lanes`.
void check_claimed_length(const engine::Plan& plan, std::uint64_t lanes, std::uint64_t samples);

/// The most samples that the steps of an epoch may hold, if a `set_length` says so.
std::optional<std::uint64_t> most_claimed(const engine::Plan& plan, std::uint64_t lanes);

/// How many samples an indexed plan has after `position`, or some number from `enough` on.
std::uint64_t samples_left(const engine::Plan& plan, const Position& position,
                           std::uint64_t enough);

/// This rank's steps in the epoch that begins at `start`. Throws TypeError if they are not known.
std::uint64_t count_steps(const engine::Plan& plan, const Layout& layout, const Position& start);

/// The position `steps` steps after `position`. A stream cannot jump, so it only notes the steps.
Position skip_ahead(const engine::Plan& plan, const schedule::StepRule& rule, Position position,
                    std::uint64_t steps);

/// Throws StateError unless this rank can go on from `state`.
void check_fit(const engine::Plan& plan, const Layout& layout, const State& state);

/// What a user should know about this run, or nothing.
std::string warning_for(const engine::Plan& plan, Uneven uneven, const Ranks& ranks,
                        const Layout& layout);

/// What the ranks must agree on before they run from `start`.
Terms terms_of(const engine::Plan& plan, const Layout& layout, const Position& start);

/// The layout in a line.
std::string explain_layout(const engine::Plan& plan, const Layout& layout,
                           std::size_t memory_limit);

}  // namespace feedline::loading
