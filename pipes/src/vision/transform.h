#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "feedline/core/random.h"
#include "feedline/io/internal/image.h"
#include "feedline/pipes/function.h"
#include "feedline/pipes/internal/call.h"
#include "vision/clips.h"
#include "vision/edits.h"
#include "vision/moving.h"

namespace feedline::vision {

/// One transform's rule for choosing operations. It sees no pixels.
struct Step {
  /// For `channels`: their number differs from sample to sample.
  static constexpr int kVaries = -1;

  /// Adds operations, given the size so far. It must leave the generator alone unless `random`.
  std::function<void(Edits&, Rng&)> draw;
  bool random = false;
  bool moves = false;  ///< it may add Geometry

  // What every result has in common. With these, it is written straight into its batch.
  bool keeps_size = false;
  std::optional<Size> size{};
  int channels = 0;                          ///< 0 if the step leaves them as they are
  std::optional<NormalizeOptions> floats{};  ///< set if the step turns bytes into floats

  bool takes_floats = false;  ///< it adds nothing but Erase
  std::string name{};         ///< `transform` sets it
};

/// One step that does all of `steps` in turn, with one generator.
Step in_turn(std::vector<Step> steps);

/// What a transform takes: pixels, the file of an image, or a video.
using Decoding = std::variant<std::monostate, io::ImageOptions, ClipDecoding>;

/// The one Function behind every transform of an image or a clip. Two of them fuse by joining their
/// steps.
class Transform final : public Function, public Moving {
 public:
  Transform(std::string name, std::vector<Step> steps, Decoding decoding = {});

  /// How a function that holds this one runs it, within its own call.
  struct Request {
    std::uint32_t first_stream = 0;
    Value column{};  ///< of the holder's result, for `Call::output`
    std::optional<Boxes> boxes{};
    bool decoded = false;  ///< the input has been through this transform's image Decode already
  };

  struct Result {
    Value image;
    Edits edits;
  };

  Result run(const Value& input, const Call& call, Request request) const;

  Value apply(Value input, Call& call) const override;
  FunctionPtr fuse(const Function& next) const override;
  std::vector<std::string> random_moves() const override;

  /// All the steps as one.
  const Step& whole() const { return whole_; }
  bool decodes() const { return !std::holds_alternative<std::monostate>(decoding_); }
  const io::ImageOptions* image_decoding() const {
    return std::get_if<io::ImageOptions>(&decoding_);
  }
  bool can_precede(const Transform& next) const { return !whole_.floats || next.takes_floats(); }

 private:
  bool takes_floats() const { return whole_.takes_floats && !decodes(); }

  Result run_on_video(const Value& video, const ClipDecoding& decoding, const Call& call,
                      Request request) const;

  /// The operations for the call's sample. Each random step has a stream of its own, so fusing
  /// changes no choice. Throws DataError.
  Edits draw(Size size, const Call& call, Request& request) const;

  std::vector<Step> steps_;
  Step whole_;
  Decoding decoding_;
};

inline FunctionPtr transform(std::string name, Step step) {
  step.name = name;
  return std::make_shared<Transform>(std::move(name), std::vector{std::move(step)});
}

/// A transform that does `step` with probability `p`. The step must keep the size.
FunctionPtr sometimes(std::string name, double p, Step step);

/// Whether any of `functions`, or a part of one, runs under an interpreter's lock. Some may be
/// null.
bool any_interpreted(const std::vector<FunctionPtr>& functions);

/// A `draw` that always adds `operation`.
inline auto adding(Operation operation) {
  return [operation = std::move(operation)](Edits& edits, Rng& /*rng*/) { edits.add(operation); };
}

}  // namespace feedline::vision
