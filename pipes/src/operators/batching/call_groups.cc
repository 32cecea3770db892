// The groups that `map_batches` calls its function on. Their size may change at a resume.

#include <algorithm>

#include "engine/group.h"
#include "operators/eras.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

/// A note that the next group must show the function to be of some kind.
constexpr const char* kDoubt = "doubt";

enum class Doubt : std::uint8_t {
  kOrder = 1,  ///< the ledger has assumed that it keeps the order of its samples
  kSize = 2,   ///< a strict resume has assumed that the size of its groups does not matter
};

using Sketches = std::vector<std::uint64_t>;

/// Calls the function of the stage after `context`'s, and adds a hash of each item to `sketches`.
void sketch_items(const Context& context, std::span<const Value> members, Sketches& sketches) {
  const Context caller(context.run(), context.stage() + 1, context.lane);
  const Expanding& node = *context.plan()[caller.stage()].find<Expanding>();
  const auto turn = context.take_turn();
  const Context::Waiting waiting(caller);
  const Call::Setting setting = caller.call_setting();
  Call call(setting, 0);
  node.enter([&] {
    const auto items = node.expand(deep_copy(List(members.begin(), members.end())), call);
    for (std::size_t count = 0; count <= members.size(); ++count) {
      const auto item = items->next();
      if (!item) break;
      sketches.push_back(sketch_of(*item));
    }
  });
}

/// Compares what the function makes of `members` at once, and of their halves in turn. Returns
/// whether that could be done. Throws StateError if the doubt was right.
bool settle(const Context& context, Doubt doubt, std::span<const Value> members) {
  Sketches whole;
  Sketches halves;
  try {
    sketch_items(context, members, whole);
    sketch_items(context, members.first(members.size() / 2), halves);
    sketch_items(context, members.subspan(members.size() / 2), halves);
  } catch (const DataError&) {
    // The stage itself reports a bad sample.
    return false;
  } catch (const ForeignError& error) {
    if (!error.skippable()) throw;
    return false;
  }
  const std::string& function = context.plan()[context.stage() + 1].traits().name;
  if (doubt == Doubt::kSize && (whole != halves || whole.size() != members.size())) {
    throw StateError(fmt::format(
        "the state was saved with another batch_size for map_batches, and what {} gives for a "
        "sample depends on its batch. Pass strict=False to load_state_dict() to accept that: each "
        "sample still goes into one batch.",
        function));
  }
  if (whole != halves && std::ranges::is_permutation(whole, halves)) {
    throw StateError(fmt::format(
        "{} returns the items of its batch in another order, so the state cannot say which samples "
        "were delivered. Resume with the pipe as it was, and turn a source off by a weight of 0.",
        function));
  }
  return true;
}

class CallGroupCursor final : public Cursor {
 public:
  explicit CallGroupCursor(const Context& context)
      : context_(context),
        input_(context),
        eras_(Eras::of(context)),
        hold_(context.hold("Lower its batch_size.")) {}

  std::optional<Sample> next() override {
    Samples members;
    for (const std::uint64_t size = eras_.size_at(context_, count_); members.size() < size;) {
      auto sample = input_.next();
      if (!sample) break;
      hold_.add(members.emplace_back(std::move(*sample)).bytes());
    }
    hold_.set(0);
    if (members.empty()) return std::nullopt;
    Receipt receipt = group_receipt(members);
    Sample group = traced_group(members);
    group.receipt = std::move(receipt);
    group.occurrence = occurrence_in(context_.lane, count_++);
    if (const Value* doubt = eras_.notes.find(kDoubt); doubt != nullptr && members.size() > 1) {
      if (settle(context_, static_cast<Doubt>(count_of(*doubt)), group.value.as_list())) {
        eras_.notes.erase(kDoubt);
      }
    }
    return group;
  }

  Value save() const override { return List{count_, input_.mark().encode()}; }

  void restore(const Value& position) override {
    if (const Mark mark = Mark::decode(position); mark.from != position) return restore_index(mark);
    const List& fields = fields_of(position, 2);
    count_ = count_of(fields[0]);
    input_.restore(Mark::decode(fields[1]));
    eras_.forget_before(context_, count_);
  }

 private:
  /// Under version 1, the groups of an indexed pipe were read by their numbers.
  void restore_index(const Mark& mark) {
    count_ = (mark.from.is_none() ? 0 : count_of(mark.from)) + mark.skip;
    if (count_ == 0) return;
    const Rereading rereading(context_.run());
    input_.restore({count_ * eras_.size_at(context_, count_ - 1)});
  }

  Context context_;
  Input input_;
  Eras& eras_;
  std::uint64_t count_ = 0;
  Hold hold_;
};

class CallGroupNode final : public Node, public Streamed, public Resizable {
 public:
  CallGroupNode(const NodePtr& input, std::uint64_t size)
      : Node({.name = "batch",
              .relation = Relation::kGroups,
              .signature = fmt::format("batch({})", size),
              .length = input->length().blurred(),
              .kind = kind::Batch{size},
              .commutes = kWithFileOrder,
              .cost = Cost::kLight},
             {input}),
        // A group of one has no halves to compare it with.
        Resizable(size, "batch_size of map_batches", size == 1) {}

  CursorPtr open(const Context& context) const override {
    return std::make_unique<CallGroupCursor>(context);
  }

  std::string fixed_signature() const override { return "batch"; }

  void adjust(const Value& old_settings, SavedLanes& saved) const override {
    const bool differs = old_settings != settings();
    if (differs && !saved.afresh) {
      Eras::retire(saved, [&](const Dict&) { return old_settings; }, "sizes of map_batches");
    }
    for (SavedLanes::Lane& lane : saved.lanes) {
      Value doubt = Eras::note_in(lane.state, kDoubt);
      if (!saved.strict && doubt == Value(static_cast<int>(Doubt::kSize))) doubt = {};
      if (saved.afresh) doubt = static_cast<int>(Doubt::kOrder);
      if (differs && saved.strict) doubt = static_cast<int>(Doubt::kSize);
      lane.state = Eras::with_note(saved.afresh ? Value() : lane.state, kDoubt, doubt);
    }
  }

  std::vector<Builder> forerunners(std::string_view text, bool /*cut_off*/) const override {
    std::vector<Builder> builders;
    for (const std::uint64_t old : sizes_after("batch(", text, size())) {
      builders.emplace_back(
          [old](const Inputs& over) { return std::make_shared<CallGroupNode>(over[0], old); });
    }
    return builders;
  }
};

}  // namespace

Pipe group_samples(const Pipe& input, std::uint64_t size) {
  return make_operator<CallGroupNode>({input.node()}, size);
}

}  // namespace feedline::engine
