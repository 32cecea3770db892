#include "images/huffman/walk.h"

#include <algorithm>
#include <array>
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
template <class Out>
struct Walker {
  HWY_INLINE std::uint32_t position() const { return position_in(cursor); }

  HWY_INLINE void step(const Automaton& automaton, const std::uint8_t* data) {
    const std::size_t state = state_in(cursor);
    if constexpr (!kDecodes) *out = position();
    out += automaton.opens[state];
    cursor += automaton.wrap[state];
    const Step& found = automaton.lookup(state, window);
    if (HWY_LIKELY(found.move != 0)) return take(automaton, found);

    window = peek(data, position());
    Step searched = automaton.search(state, window);
    if (searched.move == 0) {
      // A harvest finds a bad code only after the last block that it needs.
      if constexpr (!kDecodes) out[-1] |= kBadBlock;
      searched = {.move = pack(1, 1), .bias = 0, .first_value = 0, .first_advance = 1};
    }
    take(automaton, searched);
    window = peek(data, position());
  }

  HWY_INLINE void take(const Automaton& automaton, const Step& found) {
    const std::uint32_t move = found.move;
    if constexpr (kDecodes) {
      const JCOEF value = found.value(window);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a signed number
      (*out)[automaton.place[state_in(cursor) + found.first_advance]] = found.first_value;
      (*out)[automaton.place[state_in(cursor + move)]] = value;
    }
    cursor += move;
    window <<= position_in(move);
  }

  static constexpr bool kDecodes = std::is_same_v<Out, Block>;

  std::uint64_t cursor;
  Out* out;
  std::uint64_t window = 0;
};

/// Moves the walks on in turn, until one has ended.
template <class Out, class... Walks>
HWY_INLINE void advance(const Automaton& automaton, const std::uint8_t* data, Walks&... walks) {
  [&](auto... walkers) HWY_ATTR {
    while (((walkers.position() <= walks.end && walkers.out < walks.out_end) && ...)) {
      ((walkers.window = peek(data, walkers.position())), ...);
      static_assert(kOvershoot == 3 && 3 * Automaton::kMaxTableBits <= 57);
      (walkers.step(automaton, data), ...);
      (walkers.step(automaton, data), ...);
      (walkers.step(automaton, data), ...);
    }
    ((walks.state = state_in(walkers.cursor), walks.position = walkers.position(),
      walks.out = walkers.out),
     ...);
  }(Walker<Out>{pack(walks.position, walks.state), walks.out}...);
}

template <class Out>
void finish(const Automaton& automaton, const std::uint8_t* data, std::span<Walk<Out>> walks) {
  std::array<Walk<Out>*, kWalksAtOnce> active{};
  std::size_t count = 0;
  for (auto next = walks.begin();;) {
    while (count < kWalksAtOnce && next != walks.end()) active[count++] = &*next++;
    if (count == 0) return;
    if (count == 1) {
      advance<Out>(automaton, data, *active[0]);
    } else {
      // A spare place repeats another walk, which writes the same values to the same addresses.
      [&]<std::size_t... kPlace>(std::index_sequence<kPlace...>) HWY_ATTR {
        advance<Out>(automaton, data, *active[kPlace % count]...);
      }(std::make_index_sequence<kWalksAtOnce>());
    }
    const auto ended = [](const Walk<Out>* walk) { return walk->ended(); };
    count = std::remove_if(active.begin(), active.begin() + count, ended) - active.begin();
  }
}

void survey(const Automaton& automaton, const std::uint8_t* data, std::span<Survey> walks) {
  finish(automaton, data, walks);
}

void harvest(const Automaton& automaton, const std::uint8_t* data, std::span<Harvest> walks) {
  finish(automaton, data, walks);
}

}  // namespace feedline::io::huffman::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::io::huffman {

HWY_EXPORT(survey);
HWY_EXPORT(harvest);

void walk(const Automaton& automaton, const Scan& scan, std::span<Survey> walks) {
  HWY_DYNAMIC_DISPATCH(survey)(automaton, scan.data(), walks);
}

void walk(const Automaton& automaton, const Scan& scan, std::span<Harvest> walks) {
  HWY_DYNAMIC_DISPATCH(harvest)(automaton, scan.data(), walks);
}

}  // namespace feedline::io::huffman
#endif
