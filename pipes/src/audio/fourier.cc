#include "audio/fourier.h"

#include <numbers>

namespace feedline::audio {
namespace {

/// Worked out in doubles, whose last bit may depend on the processor, and rounded far above that.
std::complex<float> root_of_unity(std::size_t power, std::size_t order) {
  const double turns = static_cast<double>(power) / static_cast<double>(order);
  return std::complex<float>(std::polar(1.0, -2 * std::numbers::pi * turns));
}

std::size_t next_radix(std::size_t left) {
  if (left % 4 == 0) return 4;
  std::size_t factor = 2;
  while (left % factor != 0) ++factor;
  return factor;
}

}  // namespace

FourierPlan::FourierPlan(std::size_t size) : size(size), points(size % 2 == 0 ? size / 2 : size) {
  for (std::size_t span = 1; span < points; span *= passes.back().radix) {
    Pass& pass = passes.emplace_back(Pass{next_radix(points / span), span, {}, {}});
    for (std::size_t k = 0; k < span; ++k) {
      for (std::size_t q = 1; q < pass.radix; ++q)
        pass.twiddles.push_back(root_of_unity(k * q, span * pass.radix));
    }
    for (std::size_t q = 0; q < pass.radix; ++q) pass.roots.push_back(root_of_unity(q, pass.radix));
  }
  const std::size_t parts = size / points;
  for (std::size_t sample = 0; sample < size; ++sample) {
    std::size_t digits = sample / parts;
    std::size_t place = 0;
    for (auto pass = passes.rbegin(); pass != passes.rend(); digits /= pass++->radix)
      place += digits % pass->radix * pass->span;
    places.push_back(static_cast<std::uint32_t>(2 * place + sample % parts));
  }
  for (std::size_t k = 0; parts == 2 && k <= points / 2; ++k)
    splits.push_back(root_of_unity(k, size));
}

}  // namespace feedline::audio
