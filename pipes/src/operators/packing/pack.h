#pragma once

#include <atomic>
#include <cstdint>

#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// What the cursors of one `pack` share. It outlives them.
struct Packing {
  std::uint64_t seq_len = 0;
  PackOptions options{};
  /// Whether any lane has warned of lost labels, in any epoch.
  mutable std::atomic<bool> warned = false;
};

/// Packs the documents of the context's input.
CursorPtr open_packing(const Context& context, const Packing& packing);

/// Yields the samples of `lane`, but packs those again that are rows of another length.
CursorPtr open_repacking(const Context& context, const Packing& packing, CursorPtr lane);

/// The position of such a cursor where the lane's `mark` stands.
Value repacking_position(const Mark& mark, std::uint64_t seq_len);

}  // namespace feedline::engine
