// The batches of varying size that a `kind::VaryingBatch` makes: a list of members, or a tuple of a
// key and such a list.
#pragma once

#include <cstdint>
#include <functional>

#include "feedline/pipes/internal/sample.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// Has the loader treat the samples of `pipe`, which must be lists, as such batches.
Pipe as_groups(const Pipe& pipe);

std::uint64_t count_members(const Sample& group);

/// Moves the first `count` members, which must not be all, to a group of their own with the same
/// key.
Sample split_off(Sample& group, std::uint64_t count);

/// Takes out the members that `goes` accepts, which must not be all. It also serves the lists of
/// `batch`, and does nothing to a sample that is not the list that its lineage describes.
void remove_members(Sample& group, const std::function<bool(const Provenance&)>& goes);

/// Gives a part of a group its own random numbers. `first` is its first member's place in the
/// whole.
void number_part(Sample& part, std::uint64_t first);

}  // namespace feedline::engine
