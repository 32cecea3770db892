#include <algorithm>

#include "engine/cursors.h"
#include "feedline/pipes/internal/dealing.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

class IndexCursor final : public Cursor {
 public:
  IndexCursor(Length length, Lane lane)
      : lane_(lane), count_(dealt(length.count, lane.count, lane.index)) {}

  std::optional<Sample> next() override {
    if (taken_ >= count_) return std::nullopt;
    return Sample{lane_.index + taken_++ * lane_.count};
  }

  std::uint64_t skip(std::uint64_t count) override {
    count = std::min(count, count_ - taken_);
    taken_ += count;
    return count;
  }

  Value save() const override { return taken_; }
  void restore(const Value& position) override { taken_ = std::min(count_of(position), count_); }

 private:
  Lane lane_;
  std::uint64_t count_;
  std::uint64_t taken_ = 0;
};

}  // namespace

CursorPtr open_indexes(Length length, Lane lane) {
  return std::make_unique<IndexCursor>(length, lane);
}

}  // namespace feedline::engine
