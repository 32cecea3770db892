#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/internal/sample.h"
#include "feedline/pipes/pipe.h"

namespace feedline {
namespace engine {

class Context;
class Cursor;
class Work;

/// How long a pipe is with one rank.
struct Length {
  enum class Kind : std::uint8_t { kUnknown, kKnown, kEndless };

  /// Counts stay within what Python's `len` and a JSON integer can hold.
  static constexpr std::uint64_t kMax = ~std::uint64_t{0} >> 1U;

  static Length of(std::uint64_t count);
  static Length forever() { return {Kind::kEndless, kMax}; }

  bool known() const noexcept { return kind == Kind::kKnown; }
  bool endless() const noexcept { return kind == Kind::kEndless; }

  /// The length after a stage that may add or remove samples.
  Length blurred() const { return endless() ? *this : Length{}; }
  Length times(std::uint64_t factor) const;
  friend Length operator+(Length a, Length b);
  friend Length shorter(Length a, Length b);

  Kind kind = Kind::kUnknown;
  std::uint64_t count = 0;
};

/// The parts that the planner treats specially.
enum class Role : std::uint8_t {
  kOther,
  kMap,      ///< `process` changes each sample
  kFilter,   ///< `process` drops samples
  kExpand,   ///< `expand` turns each sample into any number
  kShard,    ///< the shard point
  kBatch,    ///< can be the stage that cuts steps
  kSetting,  ///< only carries `settings`
  kCache,
};

/// What a pipe asks of its loader.
struct Settings {
  std::optional<std::uint64_t> lanes{};
  std::optional<std::uint64_t> prefetch{};
  std::optional<double> peer_timeout{};
  bool pin_memory = false;
  bool fullsync = false;
};

struct Traits {
  /// For messages: the operator's name, or its function's.
  std::string name;
  /// The operator and the arguments that decide which sample stands where. A saved state is tied to
  /// these, so they are stable between releases. Empty for a stage that decides nothing.
  std::string signature{};
  /// A source's data in a few words and a digest, which changes whenever the data does.
  std::string data{};
  /// Set for the stage that draws from a replay buffer: a digest of what the buffer holds. The
  /// stage and its inputs may change between epochs, so only a state from inside an epoch is tied
  /// to them.
  std::string recalls{};
  Length length{};
  Role role = Role::kOther;
  Randomness randomness = Randomness::kNone;
  std::uint32_t streams = 1;
  /// Stages with the same one of these draw the same numbers, as the branches of a `demux` must.
  std::shared_ptr<const void> shared_streams{};

  /// For a stream source that is made of files: how many. It must then honour `Context::lane`,
  /// whenever there are at least as many files as lanes, and `Context::file_order`.
  std::uint64_t files = 0;
  /// How often it reads its input, where that is known.
  std::uint64_t passes = 1;
  std::uint64_t batch_size = 0;
  bool drop_last = false;
  /// For maps: the column that is written, and the spec of what is written if it never varies.
  Column column{};
  std::optional<TensorSpec> output{};
  /// For `mix`: each input's weight, and its name if it has one.
  std::vector<double> weights{};
  std::vector<std::string> source_names{};
  /// Inputs from this one on are read in the order of `pipe[i]`, whatever the seed, epoch and pass.
  /// Their random maps stay fresh, and their shard points and settings are ignored.
  std::size_t first_pinned_input = ~std::size_t{0};

  /// `route` and `read` work, provided that the inputs are indexed too.
  bool indexed = false;
  /// Element i comes from input i alone. `read` must work even if the input is a stream.
  bool one_to_one = false;
  /// Gives the same samples whether the shard point is before or after it.
  bool passes_lanes = false;
  /// Yields the same samples whatever the order of its input's files. Implied by `passes_lanes`.
  bool passes_file_order = false;
  /// Takes each sample on its own, so a `random_split` after it may be moved before it.
  bool passes_split = false;
  /// Yields some of its input's samples as they are.
  bool selects = false;
  /// Reads its input in several passes.
  bool cycles = false;
  /// Pairs its inputs by position, so that skipping a bad sample in one would shift the pairs.
  bool pairs = false;
  /// Its `length` is a user's claim, which a run must check.
  bool claims_length = false;
  /// Hands its lane to its inputs even where they have no files to deal.
  bool shards_inputs = false;
  /// On a sharded stream, its length depends on the number of lanes.
  bool length_by_lane = false;
  /// Groups samples, so that the pipe's elements are meant as training steps.
  bool batching = false;
  /// Its samples are batches of varying size, as in groups.h.
  bool groups = false;
  /// A source that yields only this rank's share. It stands for the shard point.
  bool own_share = false;
  /// Calls a user's function, whose objects may change between epochs.
  bool calls_user = false;
  /// `read`, `process` or `expand` runs under an interpreter's lock.
  bool interpreted = false;
  /// `read` is too quick to be worth a change of thread.
  bool light = false;
  /// Stacks the tensors in a batch by the default rules.
  bool collates = false;
  /// Runs code with side effects, so it is not started before its epoch.
  bool live = false;
  /// `read` asks a server for each sample.
  bool fetches = false;
  /// Can be read only once.
  bool one_shot = false;
  Settings settings{};
};

}  // namespace engine

/// One source or operator. Immutable but for caches, and called from many threads.
///
/// An indexed node is evaluated for many elements at once: `route` names the inputs it needs, and
/// `read` combines them. A stream node opens a cursor. Most operators can do both.
class Node {
 public:
  using Refs = engine::Refs;
  using Samples = engine::Samples;

  /// Throws `std::invalid_argument` if sharded and unsharded inputs are combined.
  explicit Node(engine::Traits traits, std::vector<NodePtr> inputs = {});
  virtual ~Node() = default;

  const engine::Traits& traits() const noexcept { return traits_; }
  const std::vector<NodePtr>& inputs() const noexcept { return inputs_; }
  engine::Length length() const noexcept { return traits_.length; }

  /// Whether it is the shard point or comes after it.
  bool sharded() const noexcept { return sharded_; }

  /// Whether it is a `replay` or comes after one, and so may have to be made again.
  bool follows_buffer() const noexcept { return follows_buffer_; }

  /// For `replay`: whether its buffer has changed since it was made.
  virtual bool outdated() const { return false; }

  /// Fills in the elements of each input that `refs` need. By default, the same ones.
  virtual void route(const engine::Work& work, const Refs& refs, std::span<Refs> inputs) const;

  /// The elements `refs`, given the samples that `route` asked for. By default, those of the only
  /// input after `process`.
  virtual Samples read(const engine::Work& work, const Refs& refs, std::span<Samples> inputs) const;

  /// For maps and filters: works on the good samples in place.
  virtual void process(const engine::Work& work, Samples& samples) const;

  /// For `Role::kExpand`: the items of one value. The generator may run until the task's end and be
  /// taken up by a later task, each `next` under a Call of its own.
  virtual std::unique_ptr<Generator> expand(Value input, Call& call) const;

  /// Runs `calls` under whatever lock `expand` and its generators need.
  virtual void enter(const std::function<void()>& calls) const { calls(); }

  /// A cursor over one lane. Not called for maps, filters, expansions and the shard point.
  virtual std::unique_ptr<engine::Cursor> open(const engine::Context& context) const;

  /// For sources: names a sample, as in "train-3.tar, member 17.jpg". `column` may be None.
  virtual std::string describe(const engine::Origin& origin, const Column& column) const;

  /// This operator made again over other inputs, or null if it cannot be.
  virtual NodePtr remake(const std::vector<NodePtr>& inputs) const;

  /// One node that does the work of `previous` and then its own, or null.
  virtual NodePtr fuse(const Node& previous) const;

 protected:
  void follow_buffer() noexcept { follows_buffer_ = true; }

 private:
  engine::Traits traits_;
  std::vector<NodePtr> inputs_;
  bool sharded_ = false;
  bool follows_buffer_ = false;
};

namespace engine {

/// `node` with its replay buffers as they stand now. Throws Error if a stage cannot be made again.
NodePtr up_to_date(const NodePtr& node);

/// A source with random access. The engine notes each sample's origin and catches its errors.
class IndexedSource : public Node {
 public:
  IndexedSource(Traits traits, std::uint64_t size);

  /// Throws DataError for a bad sample. `Origin::record` is this index.
  virtual Value at(std::uint64_t index) const = 0;

  Samples read(const Work& work, const Refs& refs, std::span<Samples> inputs) const override;
};

}  // namespace engine
}  // namespace feedline
