#include "feedline/pipes/vision.h"
#include "vision/transform.h"

namespace feedline::vision {

FunctionPtr random_horizontal_flip(double p) {
  constexpr const char* kName = "RandomHorizontalFlip";
  require(p >= 0 && p <= 1, kName, "p must be from 0 to 1");
  const auto draw = [p](Edits& edits, Rng& rng) {
    if (rng.uniform() < p) edits.add(Mirror{});
  };
  return transform(kName, {.draw = draw, .random = true, .keeps_size = true});
}

}  // namespace feedline::vision
