#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "images/huffman/automaton.h"
#include "images/huffman/scan.h"

namespace feedline::io::huffman {

/// A pass over part of a scan. It ends once `position` is past `end` or `out` has reached
/// `out_end`, but may pass that by up to `kOvershoot` more steps.
template <class Entry>
struct Walk {
  using Out = typename Entry::Output;

  bool ended() const { return position > end || out >= out_end; }

  std::size_t state;
  std::uint32_t position;
  std::uint32_t end;  ///< must be within the scan
  Out* out;
  Out* out_end;  ///< `kOvershoot` more elements must exist from here
};

inline constexpr std::size_t kOvershoot = 3;

/// Set in a block's start if the block holds something that is no code.
inline constexpr std::uint64_t kBadBlock = pack(std::uint64_t{1} << 32U, 0);

/// Appends the cursor at the start of each block to `out`, and decodes no values.
using Survey = Walk<Hop>;

/// Moves `out` on as each block starts, and writes the block there, which must be all zeros. The
/// DC coefficient is left as a difference.
using Harvest = Walk<Step>;
using Block = Step::Output;

/// Takes each walk to its end.
void walk(const Automaton<Hop>& automaton, const Scan& scan, std::span<Survey> walks);
void walk(const Automaton<Step>& automaton, const Scan& scan, std::span<Harvest> walks);

}  // namespace feedline::io::huffman
