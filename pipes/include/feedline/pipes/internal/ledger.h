// What a run has delivered of each source of a mix.
//
// The stages after a mix restore themselves by reading it again, which they cannot do once one of
// its sources is gone. So the mix gives each sample a ticket: its source, and its number there.
// Samples carry these to the lane's end in their receipts, and the loader enters them in a ledger.
// With that, the mix can start again from an older position and pass over what was delivered.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "feedline/pipes/internal/input.h"

namespace feedline::engine {

/// Runs of tokens, each from its first up to its end. They ascend, and do not touch.
using TokenRuns = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

/// The mix whose samples the plan's lanes can account for, or kNoStage. It has named sources, and
/// every stage after it can start afresh in mid-epoch.
StageId ledger_root(const Plan& plan);

/// The receipt of a source's sample `number`, of which the tokens `used` were delivered before.
Receipt ticket_for(std::size_t source, std::uint64_t number, const TokenRuns* used);
TokenRuns tokens_used(const Receipt& receipt);

/// The receipt of a group, and that of item `number` of the `items` that a function made of it.
/// Throws StateError if tokens would be repeated because the items are not one for each member.
Receipt group_receipt(std::span<const Sample> members);
Receipt item_receipt(const Receipt& group, std::uint64_t number, std::uint64_t items);

/// Collects the receipt of a sample that is made of pieces of others.
class PieceReceipts {
 public:
  /// The tokens from `first` up to `end`, of the `size` that a sample with this receipt has.
  void add(const Receipt& receipt, std::uint64_t first, std::uint64_t end, std::uint64_t size);
  Receipt finish() &&;

 private:
  List pieces_;
  bool untraced_ = false;
};

/// The last field of the root's position: how many samples it has taken from each source.
Value encode_counts(const std::vector<std::uint64_t>& counts);
/// Empty if `position` is not the root's.
std::vector<std::uint64_t> counts_in(const Value& position);
/// The root's position within that of a later stage, or None.
Value find_root_position(const Value& position);

/// The samples and tokens that were delivered, from some number on in each source. To stay small it
/// may raise those numbers by itself.
class Ledger {
 public:
  /// Takes what a `Receipt` holds, or None.
  void add(const Value& receipt);
  void merge(const Ledger& other);
  void forget_before(std::span<const std::uint64_t> counts);

  /// Whether it knows about all samples from `counts` on.
  bool reaches_back_to(std::span<const std::uint64_t> counts) const;
  /// How many whole samples it has from `counts` on.
  std::uint64_t count_whole(std::span<const std::uint64_t> counts) const;
  bool empty() const { return count_whole({}) + count_partial() == 0; }

  /// Whether all of a sample was delivered.
  bool has(std::size_t source, std::uint64_t number) const;
  /// Null unless a part of it was.
  const TokenRuns* used(std::size_t source, std::uint64_t number) const;
  /// Nothing was delivered from this number on.
  std::uint64_t end(std::size_t source) const;

  /// As plain JSON data. Decoding throws StateError.
  Value encode() const;
  static Ledger decode(const Value& encoded);

 private:
  struct Source {
    void forget_before(std::uint64_t number);
    void add(std::uint64_t number);
    std::uint64_t end() const;

    std::uint64_t first = 0;
    std::vector<bool> whole{};  // from `first` on
    std::map<std::uint64_t, TokenRuns> partial{};
  };

  Source& source_of(std::uint64_t ticket);
  void add_piece(std::span<const Value> piece);
  std::size_t count_partial() const;

  std::vector<Source> sources_;
  /// How many of the partial samples it was decoded with.
  std::size_t inherited_ = 0;
  /// Some samples were delivered whose receipts were lost on the way.
  bool untraced_ = false;
};

/// A lane's ledger at one place, in a form that is cheap to copy.
struct Account {
  /// The ledger with the receipts added.
  Ledger settled() const;

  /// The account at `mark`, which follows all of `receipts`. It forgets what comes before the mark,
  /// or before `oldest` if that is given.
  Account at(const Mark& mark, const Value* oldest) const;

  /// As it was at the lane's mark. Null if the lane keeps none.
  std::shared_ptr<const Ledger> ledger{};
  /// The root's position in that mark. None stands for where the root last started.
  Value position{};
  /// False while the mark is one of version 1, which says nothing about tickets.
  bool usable = true;
  /// None, or those of the samples after the mark. The first `count` were delivered.
  Value receipts{};
  std::uint64_t count = 0;
};

/// Whether the root's position `a` comes before `b` in one sequence.
bool is_earlier(const Value& a, const Value& b);

}  // namespace feedline::engine
