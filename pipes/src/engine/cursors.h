#pragma once

#include "feedline/pipes/internal/cursor.h"

// The cursors that belong to the engine rather than to one operator.

namespace feedline::engine {

/// The indexes below `length` that fall to `lane`, as ints.
CursorPtr open_indexes(Length length, Lane lane);

/// Reads all of the context's stage, and yields the samples that fall to the context's lane.
CursorPtr open_stride(const Context& context);

/// Has the executor apply the maps and filters after `bottom`, up to the context's stage, to
/// `feed`. If `bottom` is indexed, `feed` yields its indexes, and the executor reads them too.
CursorPtr open_segment(const Context& context, StageId bottom, CursorPtr feed);

/// Has the executor expand the samples of the context's input.
CursorPtr open_expansion(const Context& context);

/// How many tasks one cursor keeps going for its stage.
std::size_t window_size(const Context& context);

}  // namespace feedline::engine
