#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "images/huffman/automaton.h"
#include "images/huffman/scan.h"

namespace feedline::io::huffman {

/// A pass over part of a scan. It ends once `position` is past `end` or `out` has reached
/// `out_end`, but may pass that by up to `kOvershoot` more steps.
template <class Out>
struct Walk {
  bool ended() const { return position > end || out >= out_end; }

  std::size_t state;
  std::uint32_t position;
  std::uint32_t end;  ///< must be within the scan
  Out* out;
  Out* out_end;  ///< `kOvershoot` more elements must exist from here
};

inline constexpr std::size_t kOvershoot = 3;

/// Set in a block's start if the block holds something that is no code.
inline constexpr std::uint32_t kBadBlock = 1U << 31U;

/// Each step of a walk waits for the one before, and leaves the processor mostly idle. So this many
/// walks take their steps in turn.
inline constexpr std::size_t kWalksAtOnce = 4;

/// Appends the position of each block that starts to `out`, and decodes no values.
using Survey = Walk<std::uint32_t>;

/// Moves `out` on as each block starts, and writes the block there, which must be all zeros. The
/// DC coefficient is left as a difference.
using Block = std::array<JCOEF, DCTSIZE2>;
using Harvest = Walk<Block>;

/// Takes each walk to its end.
void walk(const Automaton& automaton, const Scan& scan, std::span<Survey> walks);
void walk(const Automaton& automaton, const Scan& scan, std::span<Harvest> walks);

}  // namespace feedline::io::huffman
