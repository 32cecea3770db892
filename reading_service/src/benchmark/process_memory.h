#pragma once

#include <cstdint>

namespace feedline::benchmarking {

/// The proportional set size of this process and all its descendants, in which a page that they
/// share counts once. It takes milliseconds.
std::uint64_t memory_with_descendants();

}  // namespace feedline::benchmarking
