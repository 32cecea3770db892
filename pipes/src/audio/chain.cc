#include "audio/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "audio/sound_inputs.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/audio.h"
#include "vision/media_input.h"

namespace feedline::audio {
namespace {

Function::Traits traits_of(std::string name, const std::vector<Step>& steps,
                           const std::optional<Decoding>& decode) {
  const auto streams = static_cast<std::uint32_t>(std::ranges::count(steps, true, &Step::random));
  Function::Traits traits{.name = std::move(name),
                          .randomness = streams > 0 ? Randomness::kNative : Randomness::kNone,
                          .streams = streams,
                          .fetches = decode.has_value()};
  if (!decode) return traits;
  Shape shape{decode->options.mono ? 1 : Step::kVaries, Step::kVaries};
  try {
    for (const Step& step : steps) {
      if (step.shape) shape = step.shape(std::move(shape));
    }
  } catch (const DataError&) {
    return traits;  // Each sample will report it.
  }
  if (std::ranges::count(shape, Step::kVaries) == 0)
    traits.outputs.push_back({.spec = {DType::kFloat32, std::move(shape)}});
  return traits;
}

/// What crops have left of a sound: `count` samples from `first` on, and zeros up to `length`.
struct Part {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t length = 0;

  void crop(std::int64_t start, std::int64_t new_length) {
    const std::int64_t passed = std::min(start, count);
    *this = {first + passed, std::min(count - passed, new_length), new_length};
  }

  void write_zeros(const Tensor& out) const {
    const std::span<float> all = out.values<float>();
    for (std::size_t row = 0; row < all.size(); row += length)
      std::fill_n(all.data() + row + count, length - count, 0.0F);
  }
};

}  // namespace

/// One sample's way through the steps.
class Chain::Run {
 public:
  Run(const Chain& chain, const Call& call)
      : next_(chain.steps_.begin()), end_(chain.steps_.end()), call_(call) {}

  Tensor decode(io::EncodedAudio& file) {
    const Info& info = file.info();
    std::for_each(next_, end_, [&](const Step& step) {
      if (step.rate != 0 && step.rate != info.sample_rate) step.wrong_rate(info.sample_rate);
    });
    const Part part = take_crops(info.samples);
    Tensor sound = memory_for({info.channels, part.length});
    file.decode(part.first, part.count, sound.data<float>(), part.length);
    part.write_zeros(sound);
    return sound;
  }

  /// Runs the remaining steps. Only a tensor that is `own` may be changed.
  Tensor finish(Tensor tensor, bool own) {
    for (; next_ != end_; own = true) {
      const Step& step = *next_;
      require_samples(tensor.shape(), step.name, step.least_ndim);
      if (step.start) {
        tensor = cropped(tensor);
      } else if (step.edit) {
        Rng rng = take_step();
        if (!own) tensor = copied(tensor);
        step.edit(tensor, rng);
      } else {
        take_step();
        const Tensor in = std::exchange(tensor, memory_for(step.shape(tensor.shape())));
        step.write(in, tensor);
      }
    }
    return tensor;
  }

 private:
  /// Each random step has a stream of its own, so fusing changes no choice.
  Rng take_step() { return Rng(next_++->random ? call_.key(stream_++) : 0); }

  Part take_crops(std::int64_t length) {
    Part part{0, length, length};
    while (next_ != end_ && next_->start) {
      const Step& step = *next_;
      Rng rng = take_step();
      part.crop(step.start(part.length, rng), step.shape({part.length}).back());
    }
    return part;
  }

  /// The row in the batch, unless a later step needs memory of its own.
  Tensor memory_for(Shape shape) const {
    const bool is_result = std::all_of(next_, end_, [](const Step& step) { return !!step.edit; });
    return is_result ? call_.output({DType::kFloat32, std::move(shape)})
                     : Tensor::empty(DType::kFloat32, std::move(shape));
  }

  Tensor copied(const Tensor& in) const {
    Tensor out = memory_for(in.shape());
    in.copy_to(out.storage().data());
    return out;
  }

  Tensor cropped(const Tensor& in) {
    Shape shape = in.shape();
    const std::int64_t length = shape.back();
    const Part part = take_crops(length);
    shape.back() = part.length;
    Tensor out = memory_for(std::move(shape));
    const auto rows = static_cast<std::int64_t>(out.size()) / part.length;
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(in.data<float>() + row * length + part.first, part.count,
                  out.data<float>() + row * part.length);
    }
    part.write_zeros(out);
    return out;
  }

  std::vector<Step>::const_iterator next_;
  std::vector<Step>::const_iterator end_;
  const Call& call_;
  std::uint32_t stream_ = 0;
};

Chain::Chain(std::string name, std::vector<Step> steps, std::optional<Decoding> decode)
    : Function(traits_of(std::move(name), steps, decode)),
      steps_(std::move(steps)),
      decode_(std::move(decode)) {}

Value Chain::apply(Value input, Call& call) const {
  Run run(*this, call);
  if (!decode_) {
    const Step& first = steps_.front();
    return run.finish(samples_of(input, first.name, !first.edit), false);
  }
  std::optional<Tensor> sound;
  vision::with_media(input, decode_->files, "audio.Decode", "sound",
                     [&](const io::EncodedAudio::Source& source) {
                       io::EncodedAudio file(source, decode_->options);
                       sound = run.decode(file);
                     });
  return run.finish(*std::move(sound), true);
}

FunctionPtr Chain::fuse(const Function& next) const {
  const auto* other = dynamic_cast<const Chain*>(&next);
  if (other == nullptr || other->decode_) return nullptr;
  std::vector<Step> both = steps_;
  both.insert(both.end(), other->steps_.begin(), other->steps_.end());
  return std::make_shared<Chain>(traits().name + "+" + next.traits().name, std::move(both),
                                 decode_);
}

std::optional<std::string> Chain::warning(const Function& maker, bool fused) const {
  const auto step = std::ranges::find_if(steps_, [](const Step& each) { return each.rate != 0; });
  if (decode_ || step == steps_.end()) return "";
  const auto* other = dynamic_cast<const Chain*>(&maker);
  if (other == nullptr || !other->decode_) return std::nullopt;
  const std::optional<int> rate = other->decode_->options.sample_rate;
  if (fused || rate == step->rate) return "";
  return fmt::format(
      "{0} takes sound of {1} Hz, but the Decode before it gives {2}. The two do not run as one, "
      "so a sound of another rate would pass unnoticed. Use Decode(sample_rate={1}), unless a "
      "stage between them resamples.",
      step->name, step->rate, rate ? fmt::format("{} Hz", *rate) : "each file's own rate");
}

FunctionPtr chain_of(Step step) {
  std::string name = step.name;
  return std::make_shared<Chain>(std::move(name), std::vector{std::move(step)});
}

}  // namespace feedline::audio
