#include "operators/spreading_cursor.h"

namespace feedline::engine {
namespace {

class SpreadingCursor final : public Cursor {
 public:
  SpreadingCursor(const Context& context, Spreader spread, bool copies)
      : context_(context), input_(context), spread_(std::move(spread)), copies_(copies) {}

  std::optional<Sample> next() override {
    while (taken_ >= items_.size()) {
      // Small inputs are not marked one by one. A resume reads a few of them again.
      mark_ = input_.mark(items_.size() < 8 ? 16 : 1);
      taken_ = std::exchange(restored_, 0);
      items_.clear();
      const Rereading rereading(context_.run(), taken_ > 0);
      auto sample = input_.next();
      if (!sample && taken_ > 0) refuse_reread(context_.run(), context_.stage());
      if (!sample) return std::nullopt;
      current_ = std::move(*sample);
      try {
        items_ = spread_({std::move(current_.value), current_.provenance()});
      } catch (...) {
        context_.reject(std::current_exception(), current_.origin);
      }
      if (taken_ > 0) {
        check_reread(context_.run(), context_.stage(), held(), std::exchange(expected_, Trail()));
      }
    }
    const std::uint64_t number = taken_++;
    Spread item = std::move(items_[number]);
    if (copies_ && taken_ < items_.size()) item.value = deep_copy(item.value);
    Sample sample{.value = std::move(item.value),
                  .occurrence = derive(current_.occurrence, number),
                  .makeup = makeup()};
    sample.set_provenance(std::move(item.provenance));
    sample.weigh();
    return sample;
  }

  Value save() const override {
    if (taken_ < items_.size()) return with_trail({taken_, mark_.encode()}, held().trail());
    return with_trail({restored_, input_.mark().encode()}, expected_);
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    expected_ = trail_in(fields, 2);
    restored_ = count_of(fields[0]);
    input_.restore(Mark::decode(fields[1]));
  }

 private:
  Makeup makeup() const {
    Makeup makeup;
    add_part(makeup, current_, items_.size());
    return makeup;
  }

  Retrace held() const {
    Retrace one;
    one.add({.makeup = makeup()});
    return one;
  }

  Context context_;
  Input input_;
  Spreader spread_;
  bool copies_;
  Mark mark_;
  Sample current_;
  std::vector<Spread> items_;
  std::uint64_t taken_ = 0;
  std::uint64_t restored_ = 0;
  Trail expected_;
};

}  // namespace

CursorPtr open_spreading(const Context& context, Spreader spread, bool copies) {
  return std::make_unique<SpreadingCursor>(context, std::move(spread), copies);
}

}  // namespace feedline::engine
