#include "feedline/pipes/internal/groups.h"
#include "operators/counting_cursor.h"

namespace feedline::engine {
namespace {

class AsGroupsCursor final : public CountingCursor {
 public:
  using CountingCursor::CountingCursor;

  std::optional<Sample> next() override { return input.next(); }
};

}  // namespace

Pipe as_groups(const Pipe& pipe) {
  return make_stream({.name = "as_groups",
                      .relation = Relation::kSelects,
                      .signature = "as_groups",
                      .length = pipe.node()->length().blurred(),
                      .kind = kind::VaryingBatch{},
                      .cost = Cost::kLight},
                     {pipe.node()}, [](const Context& context) {
                       return std::make_unique<AsGroupsCursor>(context);
                     });
}

}  // namespace feedline::engine
