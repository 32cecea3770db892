#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::audio {

/// The tables for Fourier transforms of `size` real samples, which kernels.cc runs.
///
/// An even number of samples is read as half as many complex points. The points are loaded in the
/// order of their reversed digits, so that each pass works in place.
struct FourierPlan {
  explicit FourierPlan(std::size_t size);

  /// Joins each `radix` transforms of `span` points into one.
  struct Pass {
    std::size_t radix;
    std::size_t span;
    std::vector<std::complex<float>> twiddles;  ///< `radix - 1` for each of `span` points
    std::vector<std::complex<float>> roots;     ///< of unity, of the order `radix`
  };

  std::size_t size;
  std::size_t points;
  std::vector<Pass> passes;
  /// For each sample, twice its point's place, plus 1 if it is the imaginary part.
  std::vector<std::uint32_t> places;
  /// For an even size, the twiddles that separate the even samples' transform from the odd ones'.
  std::vector<std::complex<float>> splits;
};

}  // namespace feedline::audio
