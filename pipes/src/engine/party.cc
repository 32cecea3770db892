#include "engine/party.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

namespace feedline::engine {
namespace {

/// About what a party takes for each of its seats.
constexpr std::size_t kSeatBytes = 2048;

/// A reader of its own would take a lane about this much, so it is no use to keep less for it.
constexpr std::size_t kLeastBacklog = std::size_t{256} << 10U;

/// Backlogs together stay within one in this many bytes of the budget.
constexpr std::size_t kBacklogShare = 2;

}  // namespace

/// The parties that still await a lane. Lanes come to a pass of `cycle` at different times.
class Parties {
 public:
  static Parties& of(EpochRun& run) {
    if (!run.parties) run.parties = std::make_shared<Parties>();
    return *run.parties;
  }

  std::shared_ptr<Party> join(const Context& context, Reread reread,
                              const std::function<std::shared_ptr<Party>()>& make) {
    const std::size_t seat = seat_of(context);
    const Rounds& first_rounds = note_round(context);
    const Key key{context.stage(), context.pass, context.file_order};
    for (auto [at, end] = waiting_.equal_range(key); at != end; ++at) {
      if (!at->second->awaited[seat]) continue;
      std::shared_ptr<Party> party = at->second->party;
      if (at->second->was_last(seat)) waiting_.erase(at);
      return party;
    }

    auto entry = std::make_unique<Entry>(context, reread, make());
    const bool may_wait = reread == Reread::kImpossible ||
                          *backlog_bytes < context.run().budget->limit() / kBacklogShare;
    for (std::size_t other = 0; other < first_rounds.size(); ++other) {
      if (other == seat) continue;
      entry->awaited[other] = may_wait && first_rounds[other].value_or(0) <= context.round;
      entry->count += entry->awaited[other] ? 1 : 0;
      if (!entry->awaited[other]) entry->party->leave(other);
    }
    if (entry->count == 0) return entry->party;
    entry->backlog.add(first_rounds.size() * kSeatBytes);
    return waiting_.emplace(key, std::move(entry))->second->party;
  }

  const std::shared_ptr<std::size_t> backlog_bytes = std::make_shared<std::size_t>(0);

 private:
  using Key = std::tuple<StageId, std::uint64_t, std::optional<std::uint64_t>>;
  /// For each seat, the earliest pass in which it has opened a stage.
  using Rounds = std::vector<std::optional<std::uint64_t>>;

  struct Entry {
    Entry(const Context& context, Reread reread, std::shared_ptr<Party> party)
        : party(std::move(party)),
          round(context.round),
          awaited(context.run().lanes_here),
          backlog(context, reread) {}

    /// Stops awaiting `seat`, and returns whether no other is awaited.
    bool was_last(std::size_t seat) {
      awaited[seat] = false;
      return --count == 0;
    }

    std::shared_ptr<Party> party;
    std::uint64_t round;
    std::vector<bool> awaited;
    std::size_t count = 0;
    Backlog backlog;
  };

  /// A lane that resumes in a later pass never comes to the earlier ones.
  const Rounds& note_round(const Context& context) {
    Rounds& rounds = first_rounds_[context.stage()];
    rounds.resize(context.run().lanes_here);
    const std::size_t seat = seat_of(context);
    if (!rounds[seat]) {
      std::erase_if(waiting_, [&](const auto& item) {
        Entry& entry = *item.second;
        if (std::get<StageId>(item.first) != context.stage()) return false;
        if (entry.round >= context.round || !entry.awaited[seat]) return false;
        entry.party->leave(seat);
        return entry.was_last(seat);
      });
    }
    rounds[seat] = std::min(rounds[seat].value_or(context.round), context.round);
    return rounds;
  }

  std::map<StageId, Rounds> first_rounds_;
  std::multimap<Key, std::unique_ptr<Entry>> waiting_;
};

std::shared_ptr<Party> join_party(const Context& context, Reread reread,
                                  const std::function<std::shared_ptr<Party>()>& make) {
  if (context.run().lanes_here == 1) return make();
  return Parties::of(context.run()).join(context, reread, make);
}

Backlog::Backlog(const Context& context, Reread reread)
    : budget_(context.run().budget),
      total_(Parties::of(context.run()).backlog_bytes),
      least_(std::min(kLeastBacklog, budget_->limit() / 16 / context.run().lanes_here)),
      hold_(Hold::ahead(budget_)) {
  if (reread == Reread::kPossible) return;
  least_ = std::numeric_limits<std::size_t>::max();
  hold_ = Hold::needed(budget_, "What stage " + context.traits().name + " keeps for slower lanes",
                       "Use fewer lanes, or put filters before sharding_filter().");
}

bool Backlog::has_room(std::size_t bytes) const noexcept {
  // It costs more to lose than other reading ahead does, so it may use the room that that leaves.
  return bytes < least_ || (*total_ < budget_->limit() / kBacklogShare && !budget_->is_spent());
}

}  // namespace feedline::engine
