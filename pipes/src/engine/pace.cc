#include "feedline/pipes/internal/pace.h"

#include <algorithm>

namespace feedline::engine {
namespace {

constexpr double kMostSamples = 4096;
constexpr double kBriefSeconds = 400e-6;
constexpr double kFading = 0.875;

}  // namespace

Pace::Pace(const Capacity& capacity, const Budget& budget)
    : target_seconds_(capacity.shares_memory ? 2e-3 : 5e-3),
      target_bytes_(capacity.shares_memory ? 2e6 : 16e6),
      most_growth_(static_cast<double>(budget.task_bytes() + 1)) {}

void Pace::record(std::uint64_t samples, double seconds, std::size_t bytes, std::size_t growth) {
  if (samples == 0) return;
  const double fading = static_cast<double>(std::max(bytes, growth)) > most_growth_ ? 0 : kFading;
  seen_ += samples;
  samples_ = samples_ * fading + static_cast<double>(samples);
  seconds_ = seconds_ * fading + seconds;
  bytes_ = bytes_ * fading + static_cast<double>(bytes);
  growth_ = growth_ * fading + static_cast<double>(std::max(bytes, growth));
}

std::size_t Pace::bytes_for(std::uint64_t samples) const {
  return seen_ == 0 ? 0
                    : static_cast<std::size_t>(growth_ / samples_ * static_cast<double>(samples));
}

std::uint64_t Pace::affordable() const {
  if (seen_ == 0) return 0;
  const double tasks = std::max(
      {seconds_ / target_seconds_, bytes_ / target_bytes_, 4 * growth_ / most_growth_, 1e-9});
  return static_cast<std::uint64_t>(std::clamp(samples_ / tasks, 1.0, kMostSamples));
}

std::uint64_t Pace::chunk() const {
  return std::max<std::uint64_t>(1, std::min(affordable(), seen_ / 8));
}

bool Pace::is_brief(std::uint64_t samples) const {
  const double share = static_cast<double>(samples) / samples_;
  return seconds_ * share < kBriefSeconds && bytes_ * share < 2 * target_bytes_;
}

}  // namespace feedline::engine
