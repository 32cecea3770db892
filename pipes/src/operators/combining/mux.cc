#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// Yields rounds of one sample from each input.
class MuxCursor final : public Cursor {
 public:
  MuxCursor(const Context& context, bool longest)
      : context_(context), inputs_(open_inputs(context)), longest_(longest) {}

  std::optional<Sample> next() override {
    while (taken_ >= round_.size()) {
      if (ended_) return std::nullopt;
      read_round();
    }
    return std::move(round_[taken_++]);
  }

  Value save() const override {
    if (taken_ >= round_.size()) return with_trail({restored_, save_inputs(inputs_)}, expected_);
    List marks;
    for (const Mark& mark : round_marks_) marks.push_back(mark.encode());
    return with_trail({taken_, std::move(marks)}, yielded().trail());
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    expected_ = trail_in(fields, 2);
    restored_ = count_of(fields[0]);
    restore_inputs(inputs_, fields[1]);
  }

 private:
  void read_round() {
    round_.clear();
    round_marks_.clear();
    taken_ = std::exchange(restored_, 0);
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      round_marks_.push_back(inputs_[i].mark(16));
      const Rereading rereading(context_.run(), round_.size() < taken_);
      if (auto sample = inputs_[i].next()) {
        sample->occurrence = derive(sample->occurrence, i);
        round_.push_back(std::move(*sample));
      } else if (!longest_) {
        round_.clear();
        break;
      }
    }
    ended_ = round_.empty();
    if (taken_ > 0) {
      check_reread(context_.run(), context_.stage(), yielded(), std::exchange(expected_, Trail()));
    }
  }

  Retrace yielded() const {
    Retrace samples;
    for (std::size_t i = 0; i < std::min(taken_, round_.size()); ++i) samples.add(round_[i]);
    return samples;
  }

  Context context_;
  std::vector<Input> inputs_;
  bool longest_;
  Samples round_;
  std::vector<Mark> round_marks_;
  std::uint64_t taken_ = 0;
  std::uint64_t restored_ = 0;
  Trail expected_;
  bool ended_ = false;
};

Pipe make_mux(const std::vector<NodePtr>& inputs, bool longest) {
  Length total = Length::of(0);
  Length least = Length::forever();
  for (const NodePtr& input : inputs) {
    total = total + input->length();
    least = shorter(least, input->length());
  }
  const char* name = longest ? "mux_longest" : "mux";
  return make_stream({.name = name,
                      .relation = Relation::kSelects,
                      .signature = fmt::format("{}({})", name, inputs.size()),
                      .length = longest ? total : least.times(inputs.size()),
                      .length_by_lane = !longest,
                      .commutes = longest ? kWithFileOrder : kWithNothing},
                     inputs, [longest](const Context& context) {
                       return std::make_unique<MuxCursor>(context, longest);
                     });
}

}  // namespace

Pipe Pipe::mux(const std::vector<Pipe>& others) const {
  return make_mux(nodes_of(*this, others), false);
}

Pipe Pipe::mux_longest(const std::vector<Pipe>& others) const {
  return make_mux(nodes_of(*this, others), true);
}

}  // namespace feedline
