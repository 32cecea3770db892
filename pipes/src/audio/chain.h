#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "feedline/core/random.h"
#include "feedline/io/internal/file_tree.h"
#include "feedline/pipes/audio.h"
#include "feedline/pipes/internal/call.h"
#include "operators/per_sample/column_check.h"

namespace feedline::audio {

/// One transform. It is a crop if it has `start`, works in place if it has `edit`, and otherwise
/// has `write`. Tensors are float32 and contiguous.
struct Step {
  /// In a shape: a side that differs from sample to sample.
  static constexpr std::int64_t kVaries = -1;

  std::string name;
  bool random = false;
  std::size_t least_ndim = 1;

  /// The result's shape, where that is not the input's. Throws DataError.
  std::function<Shape(Shape)> shape{};

  /// Where in a sound of that length the result begins. Whatever lies past its end is 0.
  std::function<std::int64_t(std::int64_t, Rng&)> start{};
  std::function<void(const Tensor&, Rng&)> edit{};
  std::function<void(const Tensor& in, const Tensor& out)> write{};

  /// The sample rate that it is made for, or 0 for any.
  int rate = 0;
  /// Gets the rate of a sound that has another, where a `decode` in the same chain shows that.
  std::function<void(int)> wrong_rate{};
};

struct Decoding {
  DecodeOptions options;
  io::FileTree files{""};
};

/// The one Function behind every transform of sound. Two of them fuse by joining their steps.
class Chain final : public Function, public engine::MakerCheck {
 public:
  /// With `decode`, it takes a file and not samples.
  Chain(std::string name, std::vector<Step> steps, std::optional<Decoding> decode = {});

  Value apply(Value input, Call& call) const override;
  FunctionPtr fuse(const Function& next) const override;
  std::optional<std::string> warning(const Function& maker, bool fused) const override;

 private:
  class Run;

  std::vector<Step> steps_;
  std::optional<Decoding> decode_;
};

FunctionPtr chain_of(Step step);

}  // namespace feedline::audio
