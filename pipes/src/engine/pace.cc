#include "feedline/pipes/internal/pace.h"

#include <algorithm>
#include <cmath>

namespace feedline::engine {
namespace {

constexpr double kMostSamples = 4096;
constexpr double kBriefSeconds = 400e-6;
constexpr double kFading = 0.875;

/// How long a task on a thread may wait for storage. Shorter tasks wait side by side.
constexpr double kLongestStall = 0.1;
constexpr double kMostExtraTasks = 256;

/// A worker has nothing else to do while its task waits, and a task's waits overlap. So it takes
/// tasks that compute this many times as long as they wait, up to a length in all.
constexpr double kWorkPerStall = 16;
constexpr double kLongestStalledTask = 0.5;

}  // namespace

Pace::Pace(const Capacity& capacity, const Budget& budget)
    : on_threads_(capacity.shares_memory),
      target_seconds_(capacity.shares_memory ? 2e-3 : 5e-3),
      target_bytes_(capacity.shares_memory ? 2e6 : 16e6),
      most_growth_(static_cast<double>(budget.task_bytes() + 1)),
      most_extra_tasks_(
          std::min(static_cast<double>(budget.limit()) / most_growth_, kMostExtraTasks)) {}

void Pace::Time::add(const Result& result) {
  busy += result.seconds;
  for (const Span& span : result.spans)
    stalled += span.kind == Span::Kind::kStalled ? span.busy : 0;
}

void Pace::record(std::uint64_t samples, const Result& result, std::size_t bytes) {
  Time time;
  time.add(result);
  record(samples, time, bytes, result.growth);
}

void Pace::record(std::uint64_t samples, Time time, std::size_t bytes, std::size_t growth) {
  if (samples == 0) return;
  const double fading = static_cast<double>(std::max(bytes, growth)) > most_growth_ ? 0 : kFading;
  seen_ += samples;
  samples_ = samples_ * fading + static_cast<double>(samples);
  tasks_ = tasks_ * fading + 1;
  seconds_ = seconds_ * fading + time.busy;
  stalled_ = stalled_ * fading + time.stalled;
  bytes_ = bytes_ * fading + static_cast<double>(bytes);
  growth_ = growth_ * fading + static_cast<double>(std::max(bytes, growth));
}

std::size_t Pace::bytes_for(std::uint64_t samples) const {
  return seen_ == 0 ? 0
                    : static_cast<std::size_t>(growth_ / samples_ * static_cast<double>(samples));
}

std::uint64_t Pace::affordable() const {
  if (seen_ == 0) return 0;
  const double by_time =
      on_threads_
          ? std::max(seconds_ / target_seconds_, stalled_ / kLongestStall)
          : std::max(seconds_ / std::max(target_seconds_, kWorkPerStall * stalled_ / tasks_),
                     (seconds_ + stalled_) / kLongestStalledTask);
  const double tasks =
      std::max({by_time, bytes_ / target_bytes_, 4 * growth_ / most_growth_, 1e-9});
  return static_cast<std::uint64_t>(std::clamp(samples_ / tasks, 1.0, kMostSamples));
}

std::size_t Pace::in_flight(std::size_t usual, std::size_t copies) const {
  if (!on_threads_) return usual;
  // Tasks that share the cores end together, and others must have done their waiting by then. So
  // even short waits double the number, and long ones add twice what would just do.
  const double stalls = stalled_ / std::max(seconds_, 1e-9);
  const double extra = static_cast<double>(usual) * (std::min(20 * stalls, 1.0) + 2 * stalls);
  const double most =
      std::ceil(most_extra_tasks_ / static_cast<double>(std::max<std::size_t>(copies, 1)));
  return usual + static_cast<std::size_t>(std::min(extra, most));
}

std::uint64_t Pace::chunk() const {
  return std::max<std::uint64_t>(1, std::min(affordable(), seen_ / 8));
}

bool Pace::is_brief(std::uint64_t samples) const {
  const double share = static_cast<double>(samples) / samples_;
  return (seconds_ + stalled_) * share < kBriefSeconds && bytes_ * share < 2 * target_bytes_;
}

}  // namespace feedline::engine
