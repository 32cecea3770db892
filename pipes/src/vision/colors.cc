#include "vision/colors.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "feedline/core/errors.h"

namespace feedline::vision {
namespace {

/// `rule` is called for each level in turn. Its results are clipped and rounded down.
template <class Rule>
Table tabulate(Rule rule) {
  Table table;
  for (int level = 0; level < 256; ++level) {
    table[level] = static_cast<std::uint8_t>(std::clamp<double>(rule(level), 0, 255));
  }
  return table;
}

std::span<std::uint8_t> levels_of(Planes image, int channel) {
  return {image.plane(channel), area(image.size)};
}

std::array<std::uint64_t, 256> histogram(std::span<const std::uint8_t> levels) {
  // Neighbours are often equal, and would wait for each other at one counter.
  constexpr std::size_t kWays = 4;
  std::array<std::array<std::uint64_t, 256>, kWays> counts{};
  std::size_t at = 0;
  for (; at + kWays <= levels.size(); at += kWays) {
    for (std::size_t way = 0; way < kWays; ++way) ++counts[way][levels[at + way]];
  }
  for (; at < levels.size(); ++at) ++counts[0][levels[at]];
  for (std::size_t way = 1; way < kWays; ++way) {
    std::ranges::transform(counts[0], counts[way], counts[0].begin(), std::plus());
  }
  return counts[0];
}

/// They must be grey or RGB, with or without alpha.
void require_colors(int channels) {
  if (channels <= 4) return;
  throw DataError(fmt::format(
      "a change of colour needs a grey or an RGB image, but this one has {} channels", channels));
}

}  // namespace

Table blend_table(int plain, float factor) {
  return tabulate([=](int level) {
    return static_cast<float>(plain) + factor * static_cast<float>(level - plain);
  });
}

Table solarize_table(double threshold) {
  return tabulate([=](int level) { return level < threshold ? level : 255 - level; });
}

Table posterize_table(int bits) {
  return tabulate([=](int level) { return level >> (8 - bits) << (8 - bits); });
}

void PendingColors::add(const Recolor& change, int channels) {
  if (const auto* next = std::get_if<MapLevels>(&change)) {
    if (auto* last = empty() ? nullptr : std::get_if<MapLevels>(&changes_.back())) {
      for (std::uint8_t& level : last->table) level = next->table[level];
      return;
    }
  } else {
    require_colors(channels);
    if (channels < 3 || gray_) return;
    const auto* saturation = std::get_if<Saturate>(&change);
    gray_ = saturation != nullptr && saturation->factor == 0;
  }
  changes_.push_back(change);
}

void PendingColors::apply(Planes image) {
  for (const Recolor& change : changes_) {
    if (const auto* levels = std::get_if<MapLevels>(&change)) {
      look_up(levels->table, image.data, image.colors() * area(image.size));
    } else if (const auto* saturation = std::get_if<Saturate>(&change)) {
      saturate(image, saturation->factor);
    } else {
      shift_hue(image, std::get<ShiftHue>(change).steps);
    }
  }
  changes_.clear();
  gray_ = false;
}

int mean_gray(Planes image) {
  require_colors(image.channels);
  const std::span<const std::uint8_t> first = levels_of(image, 0);
  const std::uint64_t sum = image.colors() == 3
                                ? sum_of_grays(image)
                                : std::accumulate(first.begin(), first.end(), std::uint64_t{0});
  return static_cast<int>((2 * sum + first.size()) / (2 * first.size()));
}

void stretch_levels(Planes image) {
  for (int c = 0; c < image.colors(); ++c) {
    const std::span<std::uint8_t> levels = levels_of(image, c);
    std::uint8_t low = 255;
    std::uint8_t high = 0;
    for (const std::uint8_t level : levels) {
      low = std::min(low, level);
      high = std::max(high, level);
    }
    if (low == high || high - low == 255) continue;
    const double scale = 255.0 / (high - low);
    look_up(tabulate([&](int level) { return level * scale - low * scale; }), levels.data(),
            levels.size());
  }
}

void equalize_levels(Planes image) {
  for (int c = 0; c < image.colors(); ++c) {
    const std::span<std::uint8_t> levels = levels_of(image, c);
    const auto counts = histogram(levels);
    const std::uint64_t brightest =
        *std::find_if(counts.rbegin(), counts.rend(), [](std::uint64_t n) { return n > 0; });
    const std::uint64_t step = (levels.size() - brightest) / 255;
    if (step == 0) continue;
    std::uint64_t darker = step / 2;
    const Table table = tabulate([&](int level) {
      const std::uint64_t rank = std::exchange(darker, darker + counts[level]) / step;
      return static_cast<double>(rank);
    });
    look_up(table, levels.data(), levels.size());
  }
}

}  // namespace feedline::vision
