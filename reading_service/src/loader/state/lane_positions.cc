#include <mutex>

#include "loader/state/position.h"

namespace feedline::loading {

struct LanePositions::Change {
  /// Null for the first, which has `all` from the start.
  std::shared_ptr<const Change> before{};
  std::vector<std::size_t> indexes{};
  All moved{};
  std::once_flag listed{};
  All all{};
};

LanePositions::LanePositions(const std::shared_ptr<All>& all)
    : latest_(std::make_shared<Change>()) {
  latest_->all = std::move(*all);
}

LanePositions LanePositions::with(std::vector<std::size_t> indexes, All moved) const {
  LanePositions next;
  next.latest_ = std::make_shared<Change>();
  next.latest_->before = latest_;
  next.latest_->indexes = std::move(indexes);
  next.latest_->moved = std::move(moved);
  return next;
}

const LanePositions::All& LanePositions::operator*() const {
  if (!latest_->before) return latest_->all;
  std::call_once(latest_->listed, [&] {
    std::vector<const Change*> changes;
    const Change* first = latest_.get();
    for (; first->before; first = first->before.get()) changes.push_back(first);
    All all = first->all;
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      for (std::size_t i = 0; i < (*change)->indexes.size(); ++i) {
        all[(*change)->indexes[i]] = (*change)->moved[i];
      }
    }
    latest_->all = std::move(all);
  });
  return latest_->all;
}

}  // namespace feedline::loading
