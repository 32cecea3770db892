#include "feedline/pipes/internal/provenance.h"
#include "operators/spreading_cursor.h"

namespace feedline {
namespace {

using namespace engine;

/// Tuples are samples, not batches, so they stay whole.
void flatten(Spread whole, std::int64_t levels, std::vector<Spread>& out) {
  Value& value = whole.value;
  if (levels == 0 || (levels < 0 && !value.is(Value::Kind::kList))) {
    out.push_back(std::move(whole));
    return;
  }
  if (!value.is(Value::Kind::kList)) {
    throw DataError(fmt::format(
        "unbatch expected a list, got {}. Lower unbatch_level, or call it before collate().",
        value.type_name()));
  }
  List items = std::move(value).take_list();
  const ItemProvenance provenance(std::move(whole.provenance), items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    flatten({std::move(items[i]), provenance[i]}, levels - 1, out);
  }
}

}  // namespace

Pipe Pipe::unbatch(std::int64_t unbatch_level) const {
  at_least(-1, unbatch_level, "unbatch_level");
  const auto spread = [unbatch_level](Spread batch) {
    std::vector<Spread> samples;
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
