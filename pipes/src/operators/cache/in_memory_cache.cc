#include <map>
#include <mutex>

#include "feedline/core/internal/fork.h"
#include "feedline/pipes/internal/dealing.h"
#include "feedline/pipes/internal/gates.h"
#include "feedline/pipes/internal/sample_store.h"
#include "operators/cache/memo.h"
#include "operators/cache/source_numbers.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// One complete lane of a stream.
struct Recording {
  Samples samples;
  /// Where some of them begin in the input, for a run that resumes without this recording.
  std::map<std::uint64_t, Mark> marks{{0, Mark{}}};
};

/// Excluded records change what the stages before a cache make.
std::uint64_t exclusions_of(const Context& context) {
  return context.plan().exclusions() ? context.plan().exclusions()->digest() : 0;
}

/// In the epoch where records are excluded, that change starts in mid-stream, and fits no other.
bool is_between_orders(const Context& context) {
  return context.run().gates && context.run().gates->has_recent();
}

/// A stream's recordings, by lane, by the version that dealt the files, and by which samples they
/// leave out.
class Recordings {
 public:
  std::shared_ptr<const Recording> find(const Context& context) const {
    const std::lock_guard lock(mutex_);
    const auto found = is_between_orders(context) ? lanes_.end() : lanes_.find(key_of(context));
    return found == lanes_.end() ? nullptr : found->second;
  }

  /// Returns false if another has been kept meanwhile.
  bool keep(const Context& context, Recording recording) {
    const std::lock_guard lock(mutex_);
    return lanes_
        .try_emplace(key_of(context), std::make_shared<const Recording>(std::move(recording)))
        .second;
  }

  /// For a stream whose order differs in each epoch.
  Memo& memo(const Context& context) {
    const std::lock_guard lock(mutex_);
    return memos_.try_emplace({context.lane.count, exclusions_of(context)}, room).first->second;
  }

  CacheRoom room;
  SourceNumbers numbers;

 private:
  using Key = std::tuple<std::uint64_t, std::uint64_t, std::int64_t, bool, std::uint64_t>;

  static Key key_of(const Context& context) {
    return {context.lane.index, context.lane.count, context.run().version,
            context.plan().options().skip_errors, exclusions_of(context)};
  }

  mutable ForkSafeMutex mutex_;  // guards the rest
  std::map<Key, std::shared_ptr<const Recording>> lanes_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, CacheMemo> memos_;
};

class CacheCursor final : public Cursor {
 public:
  CacheCursor(const Context& context, Recordings& recordings)
      : context_(context),
        recordings_(recordings),
        recording_(recordings.find(context)),
        numbers_(recordings.numbers.for_plan(context.plan(), context.stage())) {
    if (!recording_) input_.emplace(context);
  }

  ~CacheCursor() override { recordings_.room.release(seen_bytes_); }

  std::optional<Sample> next() override {
    if (recording_) {
      if (taken_ >= recording_->samples.size()) return std::nullopt;
      return numbers_.to_own(copy_of(recording_->samples[taken_++]));
    }
    const bool from_the_start = seen_.samples.size() == taken_ && !is_between_orders(context_);
    if (from_the_start && taken_ % kMarkEvery == 0) seen_.marks[taken_] = input_->mark();
    auto sample = input_->next();
    if (sample) {
      if (from_the_start) record(*sample);
      ++taken_;
    } else if (from_the_start && recordings_.keep(context_, std::exchange(seen_, {}))) {
      seen_bytes_ = 0;
    }
    return sample;
  }

  Value save() const override {
    if (input_) return List{taken_, input_->mark().encode()};
    const auto& [first, start] = *std::prev(recording_->marks.upper_bound(taken_));
    Mark mark = start;
    for (std::uint64_t at = first; at < std::min(taken_, recording_->samples.size()); ++at) {
      mark.pass(recording_->samples[at]);
    }
    return List{taken_, mark.encode()};
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2);
    taken_ = count_of(fields[0]);
    if (input_) input_->restore(Mark::decode(fields[1]));
  }

 private:
  static constexpr std::uint64_t kMarkEvery = 256;

  /// Only a whole lane is of use, so one that does not fit is given up.
  void record(const Sample& sample) {
    if (recordings_.room.admit(context_.run().budget, sample.bytes())) {
      seen_bytes_ += sample.bytes();
      seen_.samples.push_back(numbers_.to_kept(copy_of(sample)));
    } else {
      seen_ = {};
      recordings_.room.release(std::exchange(seen_bytes_, 0));
    }
  }

  Context context_;
  Recordings& recordings_;
  std::shared_ptr<const Recording> recording_;
  SourceNumbers::Translation numbers_;
  std::optional<Input> input_;
  Recording seen_;
  std::size_t seen_bytes_ = 0;
  std::uint64_t taken_ = 0;
};

/// Its results are known by their place, which is another sample's when the files are in another
/// order.
bool groups_by_position(const Node& node) { return node.traits().groups_for_operator(); }

class CacheNode final : public Node, public Indexed, public Streamed {
 public:
  explicit CacheNode(const NodePtr& input)
      : Node({.name = "in_memory_cache",
              .relation = Relation::kSelects,
              .length = input->length(),
              .indexed = true,
              .kind = kind::Cache{},
              .commutes = kWithLanes},
             {input}),
        regroups_(find_upstream(*input, groups_by_position)) {}

  void route(const TaskContext& context, const Refs& refs, std::span<Refs> inputs) const override {
    const auto [store, stage] = store_for(context);
    for (const Ref& ref : refs) {
      if (!context.omitted().empty() || !store.has({stage, ref.index}))
        inputs[0].push_back({ref.index});
    }
  }

  /// With no pass, the occurrence of a sample that was read is its index.
  Samples read(const TaskContext& context, const Refs& refs,
               std::span<Samples> inputs) const override {
    // Batches that lack their excluded members are not the ones that are kept.
    if (!context.omitted().empty()) return std::move(inputs[0]);
    const auto [store, stage] = store_for(context);
    const auto numbers = context.store() != nullptr
                             ? SourceNumbers::Translation()
                             : recordings_.numbers.for_plan(context.plan(), context.stage());
    Samples samples;
    auto fresh = inputs[0].begin();
    for (const Ref& ref : refs) {
      const bool was_read = fresh != inputs[0].end() && fresh->occurrence == ref.index;
      if (was_read && (fresh->error || !has_room(context, store, fresh->bytes()))) {
        samples.push_back(std::move(*fresh++));
        continue;
      }
      if (was_read) store.put({stage, ref.index}, numbers.to_kept(std::move(*fresh++)));
      samples.push_back(numbers.to_own(store.get({stage, ref.index})));
    }
    return samples;
  }

  CursorPtr open(const Context& context) const override {
    const auto reorders = [&](const Node& node) {
      const auto* source = dynamic_cast<const Dealing*>(&node);
      return source != nullptr && source->reorders(context.run().version);
    };
    if (!context.file_order || find_upstream(*this, reorders) == nullptr)
      return std::make_unique<CacheCursor>(context, recordings_);
    // The files come in a new order, so they are read again, and only the work on them is saved.
    Context remembering = context;
    remembering.memo =
        regroups_ || is_between_orders(context) ? nullptr : &recordings_.memo(context);
    return remembering.open_input();
  }

 private:
  /// A worker cannot see the budget, so the workers' store may take half of it.
  bool has_room(const TaskContext& context, const SampleStore& store, std::size_t bytes) const {
    const Allowance& allowance = context.allowance();
    if (allowance.budget) return recordings_.room.admit(allowance.budget, bytes);
    if (store.bytes() + bytes <= allowance.limit / 2) return true;
    recordings_.room.warn_once(allowance.limit);
    return false;
  }

  /// Its own store serves every plan that it stands in, under whatever number.
  std::pair<SampleStore&, StageId> store_for(const TaskContext& context) const {
    if (context.store() != nullptr) return {*context.store(), context.stage()};
    return {samples_, kNoStage};
  }

  bool regroups_;
  mutable Recordings recordings_;
  mutable SampleStore samples_;
};

/// Each rank's batches depend on the number of ranks, so there it is the samples that are kept.
Pipe cached(const NodePtr& node) {
  const Node* last = node.get();
  while (last->traits().one_to_one()) last = last->inputs()[0].get();
  if (!last->sharded() || !last->traits().is<kind::Batch>())
    return make_operator<CacheNode>({node});
  const NodePtr& input = node->inputs()[0];
  const Pipe below = node.get() == last ? make_operator<CacheNode>({input}) : cached(input);
  return Pipe(node->over({below.node()}));
}

}  // namespace

Pipe Pipe::in_memory_cache() const {
  const Node* random = find_upstream(*node_, [](const Node& node) {
    const Randomness randomness = node.traits().randomness;
    return randomness == Randomness::kOrder || randomness == Randomness::kNative;
  });
  if (random != nullptr) {
    throw std::invalid_argument(
        fmt::format("in_memory_cache() would freeze the random choices of {}. Move that stage "
                    "after the cache.",
                    random->traits().name));
  }
  return cached(node_);
}

}  // namespace feedline
