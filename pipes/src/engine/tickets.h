// What receipts.cc writes and ledger.cc reads.
#pragma once

#include <cstdint>
#include <span>

#include "feedline/pipes/internal/ledger.h"

namespace feedline::engine {

inline constexpr std::size_t kMostSources = std::size_t{1} << 15U;
inline constexpr std::size_t kPieceFields = 4;
inline constexpr unsigned kNumberBits = 48;

inline std::uint64_t number_in(std::uint64_t ticket) {
  return ticket & ((std::uint64_t{1} << kNumberBits) - 1);
}

inline std::size_t source_in(std::uint64_t ticket) { return ticket >> kNumberBits; }

inline std::uint64_t ticket_of(std::size_t source, std::uint64_t number) {
  return (source % kMostSources) << kNumberBits | number_in(number);
}

/// From a flat list of firsts and ends. Throws StateError.
TokenRuns runs_in(std::span<const Value> fields);

}  // namespace feedline::engine
