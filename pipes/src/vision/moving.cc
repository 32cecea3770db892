#include "vision/moving.h"

#include <fmt/core.h>

#include <algorithm>

namespace feedline::vision {

std::string Moving::warning(const Column& column, const Function& earlier,
                            const Column& other) const {
  const auto* first = dynamic_cast<const Moving*>(&earlier);
  if (first == nullptr) return {};
  const std::vector<std::string> own = random_moves();
  const auto repeated = std::ranges::find_first_of(own, first->random_moves());
  if (repeated == own.end()) return {};
  return fmt::format(
      "{} is mapped over column {} and then over column {}. Each map makes its own random "
      "choices, so the two will not line up. To keep an image and its masks or boxes in step, "
      "map vision.Joint over the whole sample.",
      *repeated, to_string(other), to_string(column));
}

}  // namespace feedline::vision
