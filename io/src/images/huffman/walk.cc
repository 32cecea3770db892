#include "images/huffman/walk.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

// No vectors are used here. Highway's targets bring shifts that take their count from any register.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "images/huffman/walk.cc"
#include <hwy/foreach_target.h>
// It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::io::huffman::HWY_NAMESPACE {

/// A walk in progress. Its fields are meant to live in registers.
template <class Entry>
struct Walker {
  using Out = typename Entry::Output;

  /// How many more rounds of three steps are sure to start before `walk` has ended. A step takes at
  /// most 31 bits, and a block two steps or more.
  HWY_INLINE std::size_t rounds_left(const Walk<Entry>& walk) const {
    if (position_in(cursor) > walk.end || out >= walk.out_end) return 0;
    return 1 + std::min<std::size_t>((walk.end - position_in(cursor)) / 93,
                                     (walk.out_end - out - 1) / 2);
  }

  HWY_INLINE void refill(const std::uint8_t* data) { window = peek(data, position_in(cursor)); }

  HWY_INLINE void step(const Automaton<Entry>& automaton, const std::uint8_t* data) {
    const std::size_t state = state_in(cursor);
    if constexpr (!kDecodes) *out = cursor;
    out = reinterpret_cast<Out*>(reinterpret_cast<std::byte*>(out) + automaton.opens[state]);
    cursor += automaton.wrap[state];
    const Entry& found = automaton.lookup(state, window);
    const std::uint64_t move = found.move;
    if (HWY_LIKELY(move != 0)) return take(automaton, state, found, move);

    refill(data);
    Entry searched = automaton.search(state, window);
    if (searched.move == 0) {
      // A harvest finds a bad code only after the last block that it needs.
      if constexpr (!kDecodes) out[-1] |= kBadBlock;
      searched.move = pack(1, 1);
    }
    take(automaton, state, searched, searched.move);
    refill(data);
  }

  HWY_INLINE void take(const Automaton<Entry>& automaton, std::size_t state, const Entry& found,
                       std::uint64_t move) {
    cursor += move;
    if constexpr (kDecodes) {
      const JCOEF value = found.value(window);
      (*out)[automaton.place[state + found.first_advance]] = found.first_value;
      (*out)[automaton.place[state_in(cursor)]] = value;
    }
    window <<= position_in(move);
  }

  static constexpr bool kDecodes = std::is_same_v<Entry, Step>;

  std::uint64_t cursor;
  Out* out;
  std::uint64_t window = 0;
};

/// Moves the walks on in turn, until one has ended.
template <class Entry, class... Walks>
HWY_INLINE void advance(const Automaton<Entry>& automaton, const std::uint8_t* data,
                        Walks&... walks) {
  [&](auto... walkers) HWY_ATTR {
    for (std::size_t rounds = 0; (rounds = std::min({walkers.rounds_left(walks)...})) > 0;) {
      for (; rounds > 0; --rounds) {
        (walkers.refill(data), ...);
        static_assert(kOvershoot == 3 && 3 * kMaxTableBits <= 57);
        (walkers.step(automaton, data), ...);
        (walkers.step(automaton, data), ...);
        (walkers.step(automaton, data), ...);
      }
    }
    ((walks.state = state_in(walkers.cursor), walks.position = position_in(walkers.cursor),
      walks.out = walkers.out),
     ...);
  }(Walker<Entry>{pack(walks.position, walks.state), walks.out}...);
}

template <class Entry>
void finish(const Automaton<Entry>& automaton, const std::uint8_t* data,
            std::span<Walk<Entry>> walks) {
  std::array<Walk<Entry>*, Entry::kWalksAtOnce> active{};
  std::size_t count = 0;
  for (auto next = walks.begin();;) {
    while (count < active.size() && next != walks.end()) active[count++] = &*next++;
    if (count == 0) return;
    if (count == 1) {
      advance(automaton, data, *active[0]);
    } else {
      // A spare place repeats another walk, which writes the same values to the same addresses.
      [&]<std::size_t... kPlace>(std::index_sequence<kPlace...>) HWY_ATTR {
        advance(automaton, data, *active[kPlace % count]...);
      }(std::make_index_sequence<Entry::kWalksAtOnce>());
    }
    const auto ended = [](const Walk<Entry>* walk) { return walk->ended(); };
    count = std::remove_if(active.begin(), active.begin() + count, ended) - active.begin();
  }
}

void survey(const Automaton<Hop>& automaton, const std::uint8_t* data, std::span<Survey> walks) {
  finish(automaton, data, walks);
}

void harvest(const Automaton<Step>& automaton, const std::uint8_t* data, std::span<Harvest> walks) {
  finish(automaton, data, walks);
}

}  // namespace feedline::io::huffman::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::io::huffman {

HWY_EXPORT(survey);
HWY_EXPORT(harvest);

void walk(const Automaton<Hop>& automaton, const Scan& scan, std::span<Survey> walks) {
  HWY_DYNAMIC_DISPATCH(survey)(automaton, scan.data(), walks);
}

void walk(const Automaton<Step>& automaton, const Scan& scan, std::span<Harvest> walks) {
  HWY_DYNAMIC_DISPATCH(harvest)(automaton, scan.data(), walks);
}

}  // namespace feedline::io::huffman
#endif
