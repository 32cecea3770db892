#pragma once

#include <optional>
#include <span>

#include "feedline/core/value.h"

namespace feedline::engine {

/// Collates one field's values by a rule that a user has registered with another language's
/// library. Gives nothing if none applies to the first value. `listing` is the kind of sequence in
/// which the rule expects the values. Any thread may call it.
using CollateRules = std::optional<Value> (*)(const List& column, Value::Kind listing);

/// Has all default collation in this process ask `rules` first, but only about a field whose first
/// value is of one of `kinds`, since asking may take a lock.
void set_collate_rules(CollateRules rules, std::span<const Value::Kind> kinds);

}  // namespace feedline::engine
