#include "engine/expansion.h"

#include <algorithm>
#include <chrono>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/provenance.h"
#include "provenance/reordering.h"

namespace feedline::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostBytes = std::size_t{8} << 20U;
constexpr auto kMostTime = std::chrono::milliseconds(20);

/// A generator's items are made in spells, each under one Call, and it is suspended only between
/// them. Since spells depend on the item's number alone, so does what the generator draws from
/// random generators that are seeded for each call, and seeding is paid once for many items.
std::uint64_t spell_length(std::uint64_t position) {
  return std::clamp<std::uint64_t>(position, 1, 64);
}

/// A spell also ends once its items are this large. Like its length, that decides random numbers.
constexpr std::size_t kSpellBytes = std::size_t{128} << 20U;

class Expander {
 public:
  Expander(const TaskContext& context, const Task& task)
      : context_(context),
        node_(*context.plan()[context.stage()].find<Expanding>()),
        wanted_(task.expansion.value()),
        allowance_(task.allowance) {}

  /// Adds the items of `input` from number `first` on. Returns whether more may follow.
  bool add(const Sample& input, Runner::Suspended& source, std::uint64_t first) {
    const std::size_t before = items_.size();
    counted_bytes_ = source.generator ? kSpellBytes : 0;
    const bool has_more = add_items(input, source, first);
    if (input.lineage.empty()) return has_more;
    const bool is_counted = !has_more && counted_bytes_ < kSpellBytes &&
                            (items_.size() == before || !items_.back().error);
    const bool by_place = is_counted && !is_reordered(input, source.position);
    const ItemProvenance provenance(input.provenance(), by_place ? source.position : 0);
    made_.clear();
    for (std::size_t i = before; i < items_.size(); ++i) {
      items_[i].set_provenance(provenance[first + i - before]);
    }
    return has_more;
  }

  bool has_enough() const {
    return items_.size() >= wanted_.limit || bytes_ >= std::min(kMostBytes, allowance_.pause_at) ||
           Clock::now() >= deadline_;
  }

  Samples& items() { return items_; }

 private:
  /// Whether the `count` items of a batch are seen not to stand in the places of their members.
  bool is_reordered(const Sample& batch, std::uint64_t count) const {
    if (count < 2 || count != batch_members(batch.lineage) || !batch.value.is_sequence())
      return false;
    const List& members = batch.value.as_list();
    return members.size() == count && shows_reordering(members, made_);
  }

  bool add_items(const Sample& input, Runner::Suspended& source, std::uint64_t first) {
    try {
      if (!source.generator) {
        context_.begin(input.origin);
        Call call(context_.call_setting(), input.occurrence);
        source = {node_.expand(input.value, call), 0};
      }
      while (add_spell(input, source, first)) {
        // Only its end shows whether a batch has given one item for each member.
        const bool may_be_one_each =
            source.position <= batch_members(input.lineage) && counted_bytes_ < kSpellBytes;
        if (source.position > first && !may_be_one_each && has_enough()) return true;
      }
    } catch (...) {
      auto error = context_.blame(std::current_exception(), input.origin, {});
      // The failure takes an item's place, and an earlier run may have gone past it.
      if (source.position + 1 != first) items_.push_back({.origin = input.origin, .error = error});
      return false;
    }
    if (source.position < first)
      refuse_fewer_items(context_.plan()[context_.stage()].traits().name);
    return false;
  }

  bool add_spell(const Sample& input, Runner::Suspended& source, std::uint64_t first) {
    const Call call(context_.call_setting(), derive(input.occurrence, source.position));
    const std::uint64_t members = batch_members(input.lineage);
    std::size_t made = 0;
    for (std::uint64_t left = spell_length(source.position);
         left > 0 && (made < kSpellBytes || wanted_.whole_spells); --left) {
      context_.begin(input.origin);
      auto item = source.generator->next();
      if (!item) return false;
      const std::uint64_t number = source.position++;
      Sample sample{std::move(*item), derive(input.occurrence, number), input.origin};
      sample.weigh();
      made += sample.bytes();
      counted_bytes_ += sample.bytes();
      if (number < members && counted_bytes_ < kSpellBytes) made_.push_back(sample.value);
      if (number < first) continue;
      bytes_ += sample.bytes();
      items_.push_back(std::move(sample));
    }
    return true;
  }

  const TaskContext& context_;
  const Expanding& node_;
  const Expansion& wanted_;
  const Allowance& allowance_;
  Clock::time_point deadline_ = Clock::now() + kMostTime;
  Samples items_;
  std::size_t bytes_ = 0;
  /// Of the input's items so far. From `kSpellBytes` on, none waits for the others to be counted.
  std::size_t counted_bytes_ = 0;
  /// A batch's items while they may be one for each member, with those that are passed over.
  List made_;
};

}  // namespace

void refuse_fewer_items(const std::string& stage) {
  throw StateError(stage +
                   " yields fewer items than it did when the state was saved, so the data or the "
                   "function has changed");
}

Samples expand(Runner& runner, const TaskContext& context, const Task& task, const Samples& inputs,
               Result& result) {
  const Expansion& wanted = task.expansion.value();
  Expander expander(context, task);
  context.plan()[context.stage()].find<Expanding>()->enter([&] {
    Runner::Suspended source = runner.resume(wanted.ticket);
    std::uint64_t first = wanted.first_item;
    if (source.position > first) source = {};
    for (const Sample& input : inputs) {
      const std::size_t before = expander.items().size();
      result.suspended = expander.add(input, source, std::exchange(first, 0));
      result.counts.push_back(expander.items().size() - before);
      if (result.suspended) {
        runner.suspend(wanted.ticket, std::move(source));
        // The task that releases the ticket may have run already.
        if (task.cancellation && task.cancellation->cancelled()) runner.resume(wanted.ticket);
        return;
      }
      source = {};
      if (expander.has_enough()) return;
    }
  });
  return std::move(expander.items());
}

void Runner::suspend(std::uint64_t ticket, Suspended suspended) {
  const std::lock_guard lock(mutex_);
  suspended_[ticket] = std::move(suspended);
}

Runner::Suspended Runner::resume(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  auto entry = suspended_.extract(ticket);
  return entry ? std::move(entry.mapped()) : Suspended{};
}

}  // namespace feedline::engine
