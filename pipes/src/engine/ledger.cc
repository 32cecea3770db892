#include "feedline/pipes/internal/ledger.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "engine/tickets.h"
#include "feedline/core/errors.h"

namespace feedline::engine {
namespace {

// Beyond these, a state would no longer be small.
constexpr std::uint64_t kMostSpan = std::uint64_t{1} << 17U;
constexpr std::size_t kMostPartial = 512;

/// A state holds six flags in each of these.
constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr std::size_t kDigitFlags = 6;

[[noreturn]] void refuse_ledger() {
  throw StateError("the state is damaged: its record of what was delivered is impossible");
}

std::uint64_t count_for(std::span<const std::uint64_t> counts, std::size_t source) {
  return source < counts.size() ? counts[source] : 0;
}

void add_run(TokenRuns& runs, std::uint64_t first, std::uint64_t end) {
  std::erase_if(runs, [&](const auto& run) {
    if (run.second < first || end < run.first) return false;
    first = std::min(first, run.first);
    end = std::max(end, run.second);
    return true;
  });
  runs.emplace(std::ranges::upper_bound(runs, std::pair(first, end)), first, end);
}

}  // namespace

TokenRuns runs_in(std::span<const Value> fields) {
  TokenRuns runs;
  for (; fields.size() >= 2; fields = fields.subspan(2)) {
    if (count_of(fields[0]) >= count_of(fields[1])) refuse_ledger();
    add_run(runs, count_of(fields[0]), count_of(fields[1]));
  }
  return runs;
}

void Ledger::Source::forget_before(std::uint64_t number) {
  if (number <= first) return;
  const std::uint64_t gone = std::min<std::uint64_t>(number - first, whole.size());
  whole.erase(whole.begin(), whole.begin() + static_cast<std::ptrdiff_t>(gone));
  partial.erase(partial.begin(), partial.lower_bound(number));
  first = number;
}

void Ledger::Source::add(std::uint64_t number) {
  if (number < first) return;
  if (number - first >= kMostSpan) return forget_before(number + 1);
  if (number - first >= whole.size()) whole.resize(number - first + 1);
  whole[number - first] = true;
  partial.erase(number);
}

std::uint64_t Ledger::Source::end() const {
  return std::max(first + whole.size(), partial.empty() ? 0 : partial.rbegin()->first + 1);
}

Ledger::Source& Ledger::source_of(std::uint64_t ticket) {
  if (source_in(ticket) >= sources_.size()) sources_.resize(source_in(ticket) + 1);
  return sources_[source_in(ticket)];
}

void Ledger::add(const Value& receipt) {
  if (untraced_ || receipt.is_none()) return;
  if (receipt.is(Value::Kind::kInt)) {
    return source_of(count_of(receipt)).add(number_in(count_of(receipt)));
  }
  if (!receipt.is(Value::Kind::kList)) {
    untraced_ = true;
    return sources_.clear();
  }
  for (std::span rest(receipt.as_list()); rest.size() >= kPieceFields;
       rest = rest.subspan(kPieceFields)) {
    add_piece(rest);
  }
}

void Ledger::add_piece(std::span<const Value> piece) {
  const std::uint64_t number = number_in(count_of(piece[0]));
  const std::uint64_t size = count_of(piece[3]);
  const std::pair run(count_of(piece[1]), count_of(piece[2]));
  const auto is_whole = [&](const auto& tokens) {
    return tokens.first == 0 && tokens.second >= size;
  };
  Source& source = source_of(count_of(piece[0]));
  if (size == 0) return source.forget_before(number + 1);
  if (is_whole(run)) return source.add(number);
  if (number < source.first) return;
  const auto [entry, is_new] = source.partial.try_emplace(number);
  add_run(entry->second, run.first, run.second);
  if (is_whole(entry->second.front())) return source.add(number);
  if (!is_new || count_partial() <= inherited_ + kMostPartial) return;
  for (Source& each : sources_) {
    if (!each.partial.empty()) each.forget_before(each.end());
  }
}

std::size_t Ledger::count_partial() const {
  std::size_t count = 0;
  for (const Source& source : sources_) count += source.partial.size();
  return count;
}

void Ledger::merge(const Ledger& other) {
  untraced_ |= other.untraced_;
  sources_.resize(std::max(sources_.size(), other.sources_.size()));
  for (std::size_t index = 0; index < other.sources_.size(); ++index) {
    const Source& theirs = other.sources_[index];
    Source& own = sources_[index];
    own.forget_before(theirs.first);
    for (std::size_t at = 0; at < theirs.whole.size(); ++at) {
      if (theirs.whole[at]) own.add(theirs.first + at);
    }
    for (const auto& [number, runs] : theirs.partial) {
      if (number < own.first || has(index, number)) continue;
      for (const auto& [first, end] : runs) add_run(own.partial[number], first, end);
    }
  }
}

void Ledger::forget_before(std::span<const std::uint64_t> counts) {
  if (untraced_) return;
  sources_.resize(std::max(sources_.size(), counts.size()));
  for (std::size_t index = 0; index < counts.size(); ++index) {
    sources_[index].forget_before(counts[index]);
  }
}

bool Ledger::reaches_back_to(std::span<const std::uint64_t> counts) const {
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    if (sources_[index].first > count_for(counts, index)) return false;
  }
  return !untraced_;
}

std::uint64_t Ledger::count_whole(std::span<const std::uint64_t> counts) const {
  Ledger rest = *this;
  rest.forget_before(counts);
  std::uint64_t count = 0;
  for (const Source& source : rest.sources_) {
    count += static_cast<std::uint64_t>(std::count(source.whole.begin(), source.whole.end(), true));
  }
  return count;
}

bool Ledger::has(std::size_t source, std::uint64_t number) const {
  if (source >= sources_.size() || number < sources_[source].first) return false;
  const std::uint64_t place = number - sources_[source].first;
  return place < sources_[source].whole.size() && sources_[source].whole[place];
}

const TokenRuns* Ledger::used(std::size_t source, std::uint64_t number) const {
  if (source >= sources_.size()) return nullptr;
  const auto entry = sources_[source].partial.find(number);
  return entry == sources_[source].partial.end() ? nullptr : &entry->second;
}

std::uint64_t Ledger::end(std::size_t source) const {
  return source < sources_.size() ? sources_[source].end() : 0;
}

Value Ledger::encode() const {
  if (untraced_) return false;
  List encoded;
  for (const Source& source : sources_) {
    const auto gap = std::find(source.whole.begin(), source.whole.end(), false);
    const auto leading = static_cast<std::size_t>(gap - source.whole.begin());
    std::string flags;
    for (std::size_t at = leading; at < source.whole.size(); at += kDigitFlags) {
      std::size_t digit = 0;
      for (std::size_t bit = 0; bit < kDigitFlags && at + bit < source.whole.size(); ++bit) {
        digit |= (source.whole[at + bit] ? std::size_t{1} : 0) << bit;
      }
      flags += kDigits[digit];
    }
    List fields{source.first, leading, flags};
    for (const auto& [number, runs] : source.partial) {
      List entry{number - source.first};
      for (const auto& [first, end] : runs) entry.insert(entry.end(), {first, end});
      fields.emplace_back(std::move(entry));
    }
    encoded.emplace_back(std::move(fields));
  }
  return encoded;
}

Ledger Ledger::decode(const Value& encoded) {
  constexpr std::size_t kAny = std::size_t{1} << 32U;
  Ledger ledger;
  ledger.untraced_ = encoded.is(Value::Kind::kBool);
  if (ledger.untraced_) return ledger;
  for (const Value& entry : fields_of(encoded, 0, kMostSources)) {
    const List& fields = fields_of(entry, 3, kAny);
    Source& source = ledger.sources_.emplace_back(Source{number_in(count_of(fields[0]))});
    if (count_of(fields[1]) > kMostSpan) refuse_ledger();
    source.whole.assign(count_of(fields[1]), true);
    std::uint64_t number = source.end();
    for (const char character : fields[2].as_str()) {
      const std::size_t digit = kDigits.find(character);
      if (digit == std::string_view::npos) refuse_ledger();
      for (std::size_t bit = 0; bit < kDigitFlags; ++bit, ++number) {
        if ((digit >> bit & 1U) != 0) source.add(number);
      }
    }
    for (const Value& partial : std::span(fields).subspan(3)) {
      const std::span runs(fields_of(partial, 3, kAny));
      source.partial[source.first + number_in(count_of(runs[0]))] = runs_in(runs.subspan(1));
    }
  }
  ledger.inherited_ = ledger.count_partial();
  return ledger;
}

Ledger Account::settled() const {
  Ledger result = *ledger;
  if (!receipts.is_sequence()) return result;
  const List& all = receipts.as_list();
  for (std::size_t i = 0; i < all.size() && i < count; ++i) result.add(all[i]);
  return result;
}

Account Account::at(const Mark& mark, const Value* oldest) const {
  if (!ledger) return {};
  Account all = *this;
  all.count = ~std::uint64_t{0};
  const auto next = std::make_shared<Ledger>(all.settled());
  const Value root = find_root_position(mark.from);
  next->forget_before(counts_in(oldest != nullptr ? *oldest : root));
  return {next, root, usable || !root.is_none()};
}

}  // namespace feedline::engine
