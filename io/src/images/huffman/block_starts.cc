// A scan without restart markers has only one known way in, but a walk that starts anywhere else
// soon falls into step with the true one. So several walks start at guesses, and each is believed
// from the block where the true walk, going on from the piece before, meets it.

#include "images/huffman/block_starts.h"

#include <algorithm>
#include <vector>

#include "images/huffman/walk.h"

namespace feedline::io::huffman {
namespace {

/// A shorter scan is quicker to walk in one piece.
constexpr std::uint32_t kShortestSplit = 8 * 2048;

std::uint32_t position_of(Hop::Output start) { return position_in(start & ~kBadBlock); }

class Surveyor {
 public:
  /// Each walk may find one start more than `interval`: that is where the last block ends.
  Surveyor(const Automaton<Hop>& automaton, const Scan& scan, std::size_t interval,
           std::size_t walks)
      : automaton_(automaton),
        scan_(scan),
        limit_(interval + 1),
        notes_(walks * (limit_ + kOvershoot) * sizeof(Hop::Output)) {
    walks_.reserve(walks);
  }

  void add(std::uint32_t begin, std::uint32_t end) {
    Hop::Output* out = first_note(walks_.size());
    walks_.push_back({state_before(0), begin, end, out, out + limit_});
  }

  void run() { walk(automaton_, scan_, walks_); }

  /// Takes the first walk through all the others' pieces.
  void join() {
    Survey& truth = walks_.front();
    const std::uint32_t end = walks_.back().end;
    for (std::size_t next = 1; next < walks_.size(); ++next) meet(next);
    truth.end = end;
    walk(automaton_, scan_, {&truth, 1});
  }

  std::span<const Hop::Output> found(std::size_t index) const {
    return {first_note(index), walks_[index].out};
  }

 private:
  Hop::Output* first_note(std::size_t index) const {
    return notes_.as<Hop::Output>() + index * (limit_ + kOvershoot);
  }

  /// Moves the first walk on until it agrees with walk `index` on a block and on its place in the
  /// MCU, and then to where that one ended. If they never agree, it has covered the piece itself.
  void meet(std::size_t index) {
    constexpr std::uint32_t kStride = 256;
    Survey& truth = walks_.front();
    const Survey& guess = walks_[index];
    const std::span<const Hop::Output> guessed = found(index);
    auto same = guessed.begin();
    while (truth.position <= guess.end && truth.out < truth.out_end) {
      truth.end = std::min(truth.position + kStride, guess.end);
      walk(automaton_, scan_, {&truth, 1});
      const std::size_t last = found(0).size() - 1;
      const std::uint32_t position = position_of(found(0)[last]);
      same =
          std::find_if(same, guessed.end(), [&](auto at) { return position_of(at) >= position; });
      if (same == guessed.end()) return;
      const std::size_t period = automaton_.blocks_per_mcu;
      if (position_of(*same) != position || (same - guessed.begin()) % period != last % period) {
        continue;
      }
      const auto room = std::max<std::ptrdiff_t>(truth.out_end - (truth.out - 1), 0);
      truth.out = std::copy_n(same, std::min(guessed.end() - same, room), truth.out - 1);
      truth.state = guess.state;
      truth.position = guess.position;
      return;
    }
  }

  const Automaton<Hop>& automaton_;
  const Scan& scan_;
  std::size_t limit_;
  Scratch notes_;
  std::vector<Survey> walks_;
};

/// Copies an interval's starts if they fill `starts`, and only padding to a byte follows them.
bool accept(std::span<const Hop::Output> found, std::uint32_t end,
            std::span<std::uint32_t> starts) {
  if (found.size() <= starts.size() || end - position_of(found[starts.size()]) >= 8) return false;
  Hop::Output marks = 0;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    marks |= found[i];
    starts[i] = position_of(found[i]);
  }
  return (marks & kBadBlock) == 0;
}

}  // namespace

bool find_block_starts(const jpeg_decompress_struct& jpeg, const Scan& scan, std::size_t interval,
                       std::span<std::uint32_t> starts) {
  const std::vector<std::uint32_t>& ends = scan.interval_ends;
  const bool guesses = ends.size() == 1 && ends[0] >= kShortestSplit;
  const std::size_t walks = guesses ? Hop::kWalksAtOnce : ends.size();
  const auto end_of = [&](std::size_t i) {
    return guesses ? static_cast<std::uint32_t>(ends[0] * (i + 1) / walks) : ends[i];
  };
  Surveyor surveyor(Automaton<Hop>::of(jpeg), scan, interval, walks);
  for (std::size_t i = 0; i < walks; ++i) surveyor.add(i == 0 ? 0 : end_of(i - 1), end_of(i));
  surveyor.run();
  if (guesses) surveyor.join();

  for (std::size_t i = 0; i < ends.size(); ++i) {
    const auto rest = starts.subspan(i * interval);
    if (!accept(surveyor.found(i), ends[i], rest.first(std::min(interval, rest.size())))) {
      return false;
    }
  }
  return true;
}

}  // namespace feedline::io::huffman
