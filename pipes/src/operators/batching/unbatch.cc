#include "operators/spreading_cursor.h"

namespace feedline {
namespace {

using namespace engine;

/// Tuples are samples, not batches, so they stay whole.
void flatten(Value value, std::int64_t levels, List& out) {
  if (levels == 0 || (levels < 0 && !value.is(Value::Kind::kList))) {
    out.push_back(std::move(value));
    return;
  }
  if (!value.is(Value::Kind::kList)) {
    throw DataError(fmt::format(
        "unbatch expected a list, got {}. Lower unbatch_level, or call it before collate().",
        value.type_name()));
  }
  for (Value& item : std::move(value).take_list()) flatten(std::move(item), levels - 1, out);
}

}  // namespace

Pipe Pipe::unbatch(std::int64_t unbatch_level) const {
  at_least(-1, unbatch_level, "unbatch_level");
  const auto spread = [unbatch_level](Value batch) {
    List samples;
    flatten(std::move(batch), unbatch_level, samples);
    return samples;
  };
  return make_stream({.name = "unbatch",
                      .relation = Relation::kExpands,
                      .signature = fmt::format("unbatch({})", unbatch_level),
                      .length = node_->length().blurred(),
                      .commutes = kWithFileOrder},
                     {node_}, [spread](const Context& c) { return open_spreading(c, spread); });
}

}  // namespace feedline
