#include "feedline/pipes/internal/length.h"

#include <algorithm>
#include <stdexcept>

namespace feedline::engine {
namespace {

[[noreturn]] void too_long() {
  throw std::invalid_argument("the pipe would have more than 2**63 - 1 elements");
}

}  // namespace

Length Length::of(std::uint64_t count) {
  if (count > kMax) too_long();
  return {Kind::kKnown, count};
}

Length Length::times(std::uint64_t factor) const {
  if (factor == 0) return of(0);
  if (!known()) return *this;
  if (count > kMax / factor) too_long();
  return of(count * factor);
}

Length operator+(Length a, Length b) {
  if (a.endless() || b.endless()) return Length::forever();
  return a.known() && b.known() ? Length::of(a.count + b.count) : Length{};
}

Length shorter(Length a, Length b) {
  if (a.endless()) return b;
  if (b.endless()) return a;
  return a.known() && b.known() ? Length::of(std::min(a.count, b.count)) : Length{};
}

}  // namespace feedline::engine
