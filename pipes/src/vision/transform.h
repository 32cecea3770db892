#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "feedline/core/random.h"
#include "feedline/io/internal/image.h"
#include "feedline/pipes/function.h"
#include "feedline/pipes/internal/call.h"
#include "vision/operations.h"

namespace feedline::vision {

/// One transform's rule for choosing operations. It sees no pixels.
struct Step {
  /// Adds operations, given the size so far. It must leave the generator alone unless `random`.
  std::function<void(Edits&, Rng&)> draw;
  bool random = false;

  // What every result has in common. With these, it is written straight into its batch.
  bool keeps_size = false;
  std::optional<Size> size{};
  int channels = 0;  ///< 0 if the step leaves them as they are
  DType dtype = DType::kUInt8;
};

/// The one Function behind every transform. Two of them fuse by joining their steps.
class Transform final : public Function {
 public:
  /// With `decode`, it takes the bytes of a file and not pixels.
  Transform(std::string name, std::vector<Step> steps, std::optional<io::ImageOptions> decode = {});

  /// The operations for the call's sample, whose image has `size`. Each random step has a stream of
  /// its own, so fusing changes no choice. Throws DataError.
  Edits draw(Size size, const Call& call) const;

  Value apply(Value input, Call& call) const override;
  FunctionPtr fuse(const Function& next) const override;

  bool gives_bytes() const { return steps_.empty() || steps_.back().dtype == DType::kUInt8; }

 private:
  std::vector<Step> steps_;
  std::optional<io::ImageOptions> decode_;
};

inline FunctionPtr transform(std::string name, Step step) {
  return std::make_shared<Transform>(std::move(name), std::vector{std::move(step)});
}

/// Throws `std::invalid_argument`, naming the transform, unless `holds`.
void require(bool holds, std::string_view name, std::string_view problem);

/// Requires both sides to be from 1 to `kLongestSide`.
void require_size(Size size, std::string_view name);

}  // namespace feedline::vision
