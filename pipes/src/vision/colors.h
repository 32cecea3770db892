#pragma once

#include <vector>

#include "vision/operations.h"

namespace feedline::vision {

// Tables that round as Pillow's do.

/// Moves each level away from `plain` by `factor`.
Table blend_table(int plain, float factor);

/// Inverts the levels from `threshold` up.
Table solarize_table(double threshold);

/// Keeps the highest `bits`.
Table posterize_table(int bits);

/// Changes of colour that wait to be made. Neighbouring tables merge into one, and the saturation
/// and the hue of a grey image are left alone.
class PendingColors {
 public:
  bool empty() const { return changes_.empty(); }

  /// Throws DataError if the change needs red, green and blue, and `channels` is over 4.
  void add(const Recolor& change, int channels);

  /// Makes the changes in place, and forgets them.
  void apply(Planes image);

 private:
  std::vector<Recolor> changes_;
  bool gray_ = false;
};

/// The mean of the pixels' greys, rounded.
int mean_gray(Planes image);

// These work in place, on each colour by itself.
void stretch_levels(Planes image);
void equalize_levels(Planes image);

}  // namespace feedline::vision
