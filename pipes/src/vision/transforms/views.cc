#include <algorithm>
#include <tuple>

#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// A view's functions: a Transform if it starts with one, and then the others.
struct View {
  std::shared_ptr<const Transform> head;
  std::vector<FunctionPtr> rest;
  std::uint32_t first_stream = 0;
  std::size_t decoder = 0;  ///< which one the head's Decode is, if it has one
};

bool decode_alike(const io::ImageOptions& a, const io::ImageOptions& b) {
  return std::tie(a.mode, a.apply_exif_orientation, a.max_pixels) ==
         std::tie(b.mode, b.apply_exif_orientation, b.max_pixels);
}

class Views final : public Function {
 public:
  Views(Traits traits, std::vector<View> views, std::vector<io::ImageOptions> decodings)
      : Function(std::move(traits)), views_(std::move(views)) {
    for (io::ImageOptions& options : decodings) {
      decoders_.push_back(
          std::make_shared<Transform>("Decode", std::vector<Step>(), std::move(options)));
    }
  }

  Value apply(Value input, Call& call) const override {
    List decoded;
    for (const FunctionPtr& decoder : decoders_) decoded.push_back(decoder->apply(input, call));
    List results;
    for (const View& view : views_) {
      Value result;
      if (view.head) {
        const Value& image = view.head->image_decoding() ? decoded[view.decoder] : input;
        Value column = view.rest.empty() ? Value(results.size()) : Value();
        result =
            view.head->run(image, call, {view.first_stream, std::move(column), {}, true}).image;
      } else {
        // A user's function may change its argument in place.
        result = deep_copy(input);
      }
      for (const FunctionPtr& part : view.rest) result = call_directly(*part, std::move(result));
      results.push_back(std::move(result));
    }
    return results;
  }

 private:
  std::vector<View> views_;
  std::vector<FunctionPtr> decoders_;
};

}  // namespace

FunctionPtr views(const std::vector<Callable>& transforms) {
  require(!transforms.empty(), "Views", "give at least one transform");
  // Stream 0 serves the functions that are no Transform.
  Function::Traits traits{.name = "Views", .randomness = Randomness::kNone, .streams = 1};
  std::vector<View> all;
  std::vector<io::ImageOptions> decodings;
  bool has_others = false;
  for (const Callable& function : transforms) {
    View view{.head = {}, .rest = function.get()->parts(), .first_stream = traits.streams};
    if (view.rest.empty()) view.rest.push_back(function.get());
    view.head = std::dynamic_pointer_cast<const Transform>(view.rest[0]);
    if (view.head) {
      view.rest.erase(view.rest.begin());
      traits.fetches |= view.head->traits().fetches;
      traits.streams += view.head->traits().streams;
      for (const Output& output : view.head->traits().outputs) {
        if (view.rest.empty()) traits.outputs.push_back({output.spec, all.size()});
      }
      if (const auto* options = view.head->image_decoding()) {
        const auto is_same = [&](const auto& other) { return decode_alike(*options, other); };
        view.decoder = std::ranges::find_if(decodings, is_same) - decodings.begin();
        if (view.decoder == decodings.size()) decodings.push_back(*options);
      }
    }
    has_others |= !view.rest.empty();
    traits.interpreted |= any_interpreted(view.rest);
    all.push_back(std::move(view));
  }
  if (has_others) {
    traits.randomness = Randomness::kUser;
  } else if (traits.streams > 1) {
    traits.randomness = Randomness::kNative;
  } else {
    traits.streams = 0;
  }
  return std::make_shared<Views>(std::move(traits), std::move(all), std::move(decodings));
}

}  // namespace feedline::vision
