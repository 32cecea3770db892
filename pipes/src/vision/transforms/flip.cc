#include "feedline/pipes/vision.h"
#include "vision/transform.h"

namespace feedline::vision {

FunctionPtr random_horizontal_flip(double p) {
  return sometimes("RandomHorizontalFlip", p, {.draw = adding(Mirror{}), .moves = true});
}

FunctionPtr random_vertical_flip(double p) {
  return sometimes("RandomVerticalFlip", p,
                   {.draw = adding(Mirror{.vertical = true}), .moves = true});
}

}  // namespace feedline::vision
