// A receipt holds one of these:
//
//   an int     the ticket of a whole sample
//   a tuple    a ticket, and the first and the end of each run of its tokens that is used up
//   a list     for each piece of a row: a ticket, the piece's first token, its end, and the size of
//              the sample. A size of 0 stands for some unknown part of it.
//   false      the sample's tickets are lost
//
// A group's receipt is a list of those, which only `item_receipt` reads.

#include <algorithm>
#include <numeric>

#include "engine/tickets.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/ledger.h"

namespace feedline::engine {
namespace {

const Value& counts_tag() {
  static const Value tag("=drawn");
  return tag;
}

bool is_partly_used(const Value& receipt) { return receipt.is(Value::Kind::kTuple); }

bool is_root_position(const List& fields) {
  if (fields.empty() || !fields.back().is_sequence()) return false;
  const List& last = fields.back().as_list();
  return !last.empty() && last[0] == counts_tag();
}

/// Whether it has no state but the samples that it holds, and hands on their receipts.
bool can_start_afresh(const Plan& plan, const Stage& stage) {
  if (stage.inputs.size() != 1 || stage.traits().is<kind::VaryingBatch>()) return false;
  if (stage.traits().is<kind::Expand>())
    return plan[stage.inputs[0]].traits().groups_for_operator();
  return stage.traits().commutes_with(kWithSplit) ||
         (stage.find<Adjustable>() != nullptr && stage.find<Naming>() == nullptr);
}

}  // namespace

StageId ledger_root(const Plan& plan) {
  if (plan.adjustables().empty()) return kNoStage;
  StageId id = plan.spine();
  while (can_start_afresh(plan, plan[id])) id = plan[id].inputs[0];
  const auto* naming = plan[id].find<Naming>();
  const std::size_t sources = naming != nullptr ? naming->input_names().size() : 0;
  return sources > 0 && sources < kMostSources / 2 ? id : kNoStage;
}

Receipt ticket_for(std::size_t source, std::uint64_t number, const TokenRuns* used) {
  const Value ticket = ticket_of(source, number);
  if (used == nullptr) return Receipt(ticket);
  List fields{ticket};
  for (const auto& [first, end] : *used) fields.insert(fields.end(), {first, end});
  return Receipt(Value::tuple(std::move(fields)));
}

TokenRuns tokens_used(const Receipt& receipt) {
  if (receipt.empty() || !is_partly_used(*receipt)) return {};
  return runs_in(std::span((*receipt).as_list()).subspan(1));
}

Receipt group_receipt(std::span<const Sample> members) {
  if (std::ranges::all_of(members, &Receipt::empty, &Sample::receipt)) return {};
  List receipts;
  receipts.reserve(members.size());
  for (const Sample& member : members) {
    receipts.push_back(member.receipt.empty() ? Value() : *member.receipt);
  }
  return Receipt(std::move(receipts));
}

Receipt item_receipt(const Receipt& group, std::uint64_t number, std::uint64_t items) {
  const List& members = (*group).as_list();
  if (items == members.size())
    return members[number].is_none() ? Receipt() : Receipt(members[number]);
  if (std::ranges::any_of(members, is_partly_used)) {
    throw StateError(
        "a function of map_batches has not returned one item for each sample, so pack cannot tell "
        "which document the state had begun. Resume with the pipe as it was, and turn a source off "
        "by a weight of 0.");
  }
  return Receipt(false);
}

void PieceReceipts::add(const Receipt& receipt, std::uint64_t first, std::uint64_t end,
                        std::uint64_t size) {
  if (receipt.empty()) return;
  const Value& held = *receipt;
  if (held.is(Value::Kind::kList)) {
    for (std::size_t at = 0; at < held.as_list().size(); at += kPieceFields) {
      pieces_.insert(pieces_.end(), {held.as_list()[at], 0, 0, 0});
    }
  } else if (held.is(Value::Kind::kBool)) {
    untraced_ = true;
  } else {
    pieces_.insert(pieces_.end(), {is_partly_used(held) ? held[0] : held, first, end, size});
  }
}

Receipt PieceReceipts::finish() && {
  if (untraced_) return Receipt(false);
  return pieces_.empty() ? Receipt() : Receipt(std::move(pieces_));
}

Value encode_counts(const std::vector<std::uint64_t>& counts) {
  List encoded{counts_tag()};
  encoded.insert(encoded.end(), counts.begin(), counts.end());
  return encoded;
}

std::vector<std::uint64_t> counts_in(const Value& position) {
  std::vector<std::uint64_t> counts;
  if (!position.is_sequence() || !is_root_position(position.as_list())) return counts;
  for (const Value& count : std::span(position.as_list().back().as_list()).subspan(1)) {
    counts.push_back(number_in(count_of(count)));
  }
  return counts;
}

Value find_root_position(const Value& position) {
  if (!position.is_sequence()) return {};
  if (is_root_position(position.as_list())) return position;
  for (const Value& field : position.as_list()) {
    if (Value found = find_root_position(field); !found.is_none()) return found;
  }
  return {};
}

bool is_earlier(const Value& a, const Value& b) {
  const auto total = [](const Value& position) {
    const std::vector<std::uint64_t> counts = counts_in(position);
    return std::reduce(counts.begin(), counts.end());
  };
  return total(a) < total(b);
}

}  // namespace feedline::engine
