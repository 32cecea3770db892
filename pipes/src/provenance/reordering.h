#pragma once

#include "feedline/core/value.h"

namespace feedline::engine {

/// Whether `items` show that a function has reordered the `members` that it made them of: they, or
/// one of their fields, hold the values of the members or of one of their fields in another order.
/// Both are equally long, and not empty. It may take an interpreter's lock.
bool shows_reordering(const List& members, const List& items);

/// The same for what a map has made of a whole batch: a list of items, or columns, of which lists
/// and arrays of whole numbers count. It runs in every step, so it asks no object for its likeness.
bool shows_reordered_batch(const List& members, const Value& batch);

}  // namespace feedline::engine
