#include "operators/counting_cursor.h"

namespace feedline {
namespace {

using namespace engine;

/// One lane of several, or one that skips bad samples, can only tell that there are too many. The
/// loader checks the lanes' sum, and a length that is stated after the batch stage.
class LengthCursor final : public CountingCursor {
 public:
  LengthCursor(const Context& context, std::uint64_t length)
      : CountingCursor(context),
        length_(length),
        whole_(context.lane.count == 1 && !context.plan().options().skip_errors) {}

  std::optional<Sample> next() override {
    auto sample = input.next();
    if (sample) ++count;
    // A loop that trusts the length never asks for more, so look for a surplus one sample early.
    if (sample && count >= length_ && (count > length_ || input.next())) {
      throw DataError(fmt::format("set_length({}) is wrong: the pipe has more samples", length_));
    }
    if (!sample && whole_ && count < length_) {
      throw DataError(
          fmt::format("set_length({}) is wrong: the pipe has {} samples", length_, count));
    }
    return sample;
  }

 private:
  std::uint64_t length_;
  bool whole_;
};

}  // namespace

Pipe Pipe::set_length(std::int64_t length) const {
  const std::uint64_t count = at_least(0, length, "length");
  if (indexed() && node_->length().known() && node_->length().count == count) return *this;
  return make_stream({.name = "set_length",
                      .relation = Relation::kTransforms,
                      .signature = "set_length",
                      .length = Length::of(count),
                      .kind = kind::ClaimedLength{},
                      .commutes = kWithFileOrder,
                      .cost = Cost::kLight},
                     {node_}, [count](const Context& context) {
                       return std::make_unique<LengthCursor>(context, count);
                     });
}

}  // namespace feedline
