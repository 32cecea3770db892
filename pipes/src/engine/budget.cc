#include "feedline/pipes/internal/budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace feedline::engine {

OverBudget::OverBudget(std::size_t limit, const std::string& holders)
    : Error(fmt::format("the loader needs more than its memory_limit of {}. {} Or give DataLoader "
                        "a larger memory_limit.",
                        in_units(static_cast<double>(limit)), holders)) {}

std::string in_units(double bytes) {
  static constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::size_t Budget::task_bytes() const noexcept {
  return std::min(limit_ / 16, std::size_t{64} << 20U);
}

void Budget::refuse() {
  std::vector<std::pair<std::size_t, std::string>> sentences;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, holder] : holders_) {
    const std::size_t bytes = holder.bytes;
    if (bytes < limit_ / 4 / holders_.size()) continue;
    sentences.emplace_back(bytes, fmt::format("{} holds {} so far. {}", name,
                                              in_units(static_cast<double>(bytes)), holder.remedy));
  }
  std::ranges::sort(sentences, std::greater());
  std::string text;
  for (const auto& sentence : sentences) text += (text.empty() ? "" : " ") + sentence.second;
  throw OverBudget(limit_, text);
}

Hold Hold::ahead(BudgetPtr budget, std::size_t bytes) {
  Hold hold;
  hold.total_ = &budget->ahead_;
  hold.budget_ = std::move(budget);
  hold.set(bytes);
  return hold;
}

Hold Hold::kept(BudgetPtr budget) {
  Hold hold;
  hold.total_ = &budget->kept_;
  hold.budget_ = std::move(budget);
  return hold;
}

Hold Hold::needed(BudgetPtr budget, const std::string& holder, const char* remedy) {
  Hold hold;
  const std::lock_guard lock(budget->mutex_);
  hold.total_ = &budget->needed_;
  hold.holder_ = &budget->holders_[holder];
  hold.holder_->remedy = remedy;
  hold.budget_ = std::move(budget);
  return hold;
}

void Hold::charge(std::size_t bytes) noexcept {
  // It wraps around for a release.
  const std::size_t change = bytes - std::exchange(charged_, bytes);
  if (change == 0) return;
  if (total_ != nullptr) *total_ += change;
  if (holder_ != nullptr) holder_->bytes += change;
}

void Hold::grow() {
  charge(bytes_);
  if (holder_ != nullptr && *total_ > budget_->limit() && budget_->is_confirmed())
    budget_->refuse();
}

void Hold::swap(Hold& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(total_, other.total_);
  std::swap(holder_, other.holder_);
  std::swap(bytes_, other.bytes_);
  std::swap(charged_, other.charged_);
}

}  // namespace feedline::engine
