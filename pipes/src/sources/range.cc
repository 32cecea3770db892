#include "feedline/pipes/sources.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

class RangeSource final : public IndexedSource {
 public:
  RangeSource(std::int64_t start, std::int64_t step, std::uint64_t size)
      : IndexedSource({.name = "Range",
                       .relation = Relation::kSource,
                       .signature = "Range",
                       .data = fmt::format("{} ints from {} in steps of {}", size, start, step),
                       .cost = Cost::kLight},
                      {size}),
        start_(static_cast<std::uint64_t>(start)),
        step_(static_cast<std::uint64_t>(step)) {}

  void fill(const TaskContext& /*context*/, const Refs& /*refs*/, Samples& samples) const override {
    for (Sample& sample : samples) sample.value = start_ + sample.origin.record * step_;
  }

 private:
  // Unsigned, so that the arithmetic wraps instead of overflowing.
  std::uint64_t start_;
  std::uint64_t step_;
};

}  // namespace

Pipe range(std::int64_t stop) {
  at_least(0, stop, "n");
  return range(0, stop);
}

Pipe range(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0) throw std::invalid_argument("step must not be 0");
  const auto distance = static_cast<std::uint64_t>(stop) - static_cast<std::uint64_t>(start);
  const auto stride = static_cast<std::uint64_t>(step);
  std::uint64_t size = 0;
  if (step > 0 && start < stop) size = (distance - 1) / stride + 1;
  if (step < 0 && start > stop) size = (-distance - 1) / -stride + 1;
  return Pipe(std::make_shared<RangeSource>(start, step, size));
}

}  // namespace feedline
