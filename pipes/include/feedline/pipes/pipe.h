#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/pipes/function.h"
#include "feedline/pipes/reader.h"

namespace feedline {

class Node;
class ReplayBuffer;
using NodePtr = std::shared_ptr<const Node>;

/// A dict's key, a sequence's index, a list of those, or None for the whole sample.
using Column = Value;

struct ShuffleOptions {
  /// How many samples of a stream are shuffled together. An indexed pipe is permuted as a whole.
  std::int64_t buffer_size = 10000;
};

struct ShardingOptions {
  /// How many virtual shards a stream is cut into. By default, the first run's number of ranks.
  std::optional<std::int64_t> lanes{};
};

struct CollateOptions {
  /// Takes the batch in place of the default rules.
  Callable collate_fn{};
  /// Pads tensors of unequal shape at the end of each dimension.
  std::optional<long double> pad_value{};
  /// A number to pad each named field with, in place of `pad_value`. Lists of numbers in those
  /// fields become tensors.
  Dict pad_values{};
};

struct GroupByOptions {
  bool keep_key = false;             ///< yields (key, group)
  std::int64_t buffer_size = 10000;  ///< with this many samples waiting, the largest group leaves
  std::optional<std::int64_t> group_size{};             ///< a group leaves at this size
  std::optional<std::int64_t> guaranteed_group_size{};  ///< by default, `group_size`
  bool drop_remaining = false;  ///< drops a group that is too small, instead of raising
};

struct BucketBatchOptions {
  bool drop_last = false;
  std::int64_t batch_num = 100;  ///< batches in a bucket
  std::int64_t bucket_num = 1;   ///< buckets shuffled together before each is sorted
  Callable sort_key{};           ///< takes a bucket as a list and returns it sorted
  bool use_in_batch_shuffle = true;
};

struct MaxTokenOptions {
  Callable len_fn{};  ///< by default, the sample's own length
  std::int64_t min_len = 0;
  std::optional<std::int64_t> max_len{};  ///< by default, `max_token_count`
  std::int64_t buffer_size = 1000;
  bool include_padding = false;
};

enum class PackMode : std::uint8_t {
  kConcat,   ///< fills every row, and cuts a document wherever a row ends
  kBestFit,  ///< cuts only documents that are longer than a row, and pads
};

/// What `pack` does with a document that is longer than a row. `Stats::dropped` counts those that
/// are truncated or dropped.
enum class Overlong : std::uint8_t { kSplit, kTruncate, kDrop };

struct PackOptions {
  Column input_col{};  ///< where a sample has its tokens
  PackMode mode = PackMode::kConcat;
  std::optional<std::int64_t> eos{};  ///< appended to each document
  std::int64_t pad_value = 0;
  std::int64_t buffer_size = 256;  ///< `kBestFit` arranges this many rows' worth of tokens at once
  /// Columns with a number for each token, to pack beside the tokens, each with its padding. An int
  /// makes the column int64, and a float makes it float32.
  Dict columns{};
  Overlong overlong = Overlong::kSplit;
};

/// Where the labels of an indexed pipe come from.
struct LabelOptions {
  /// A list or a tensor with the label of each `pipe[i]`. By default, `labels_of` finds them.
  Value labels{};
  Column label_col = "label";
};

struct SampleOptions {
  /// A list or a tensor with the weight of each `pipe[i]`, "balanced" to give all classes the same
  /// weight, or None to give all samples the same.
  Value weights{};
  Column label_col = "label";  ///< as in LabelOptions, for "balanced"
  bool replacement = true;
  Value labels{};  ///< as in LabelOptions, for "balanced"
};

/// What `episodes` does about classes with fewer samples than a task takes from each.
enum class SmallClasses : std::uint8_t { kRaise, kDrop };

struct EpisodeOptions {
  Value labels{};              ///< as in LabelOptions
  Column label_col = "label";  ///< also where a task's own labels are written
  SmallClasses small_classes = SmallClasses::kRaise;
  std::optional<long double> pad_value{};  ///< as in CollateOptions
};

/// A lazy, immutable description of a sequence of samples. Copies are cheap, and it is safe to
/// share. Every operator checks its arguments at once and throws `std::invalid_argument`.
class Pipe {
 public:
  explicit Pipe(NodePtr node);

  /// Whether it has a length and random access.
  bool indexed() const;

  /// The length with one rank. Throws TypeError if it is endless or unknown.
  std::uint64_t size() const;

  /// An element of an indexed pipe at seed 0 and epoch 0. A negative index counts from the end.
  Value at(std::int64_t index, Framework tensors = Framework::kNumpy) const;
  Value operator[](std::int64_t index) const { return at(index); }

  // Per sample.
  /// With several columns in `output_col`, `fn` returns a list or a tuple with an item for each.
  Pipe map(const Callable& fn, const Column& input_col = {}, const Column& output_col = {}) const;
  Pipe filter(const Callable& filter_fn, const Column& input_col = {}) const;
  /// `fn` returns a list, or an Object that can be iterated. Without one, samples are flattened.
  Pipe flatmap(const Callable& fn = {}, const Column& input_col = {}) const;
  Pipe map_batches(const Callable& fn, std::int64_t batch_size, const Column& input_col = {}) const;
  Pipe enumerate(std::int64_t starting_index = 0) const;

  // Order.
  Pipe shuffle(ShuffleOptions options = {}) const;
  Pipe sharding_filter(ShardingOptions options = {}) const;
  Pipe header(std::int64_t limit) const;
  Pipe cycle(std::optional<std::int64_t> count = std::nullopt) const;
  Pipe repeat(std::int64_t times) const;
  /// `count` draws from an indexed pipe, by default as many as it has samples. Each epoch draws
  /// anew.
  Pipe sample(std::optional<std::int64_t> count = std::nullopt,
              const SampleOptions& options = {}) const;
  /// Disjoint parts that depend on `seed` alone, not on the loader's seed or the epoch.
  std::vector<Pipe> random_split(const std::vector<double>& weights, std::uint64_t seed,
                                 std::optional<std::int64_t> total_length = std::nullopt) const;

  // Batching.
  Pipe batch(std::int64_t batch_size, bool drop_last = false) const;
  /// Batches whose samples have equal keys. Each is yielded as soon as it is full.
  Pipe batch_by(const Callable& key_fn, std::int64_t batch_size, bool drop_last = false) const;
  Pipe collate(const CollateOptions& options = {}) const;
  template <std::convertible_to<Callable> F>
  Pipe collate(F collate_fn) const {
    return collate({.collate_fn = std::move(collate_fn)});
  }
  /// -1 flattens all levels of lists.
  Pipe unbatch(std::int64_t unbatch_level = 1) const;
  Pipe groupby(const Callable& group_key_fn, const GroupByOptions& options = {}) const;
  Pipe bucketbatch(std::int64_t batch_size, const BucketBatchOptions& options = {}) const;
  Pipe max_token_bucketize(long double max_token_count, const MaxTokenOptions& options = {}) const;

  // Combining.
  Pipe concat(const std::vector<Pipe>& others) const;
  Pipe zip(const std::vector<Pipe>& others) const;
  Pipe mux(const std::vector<Pipe>& others) const;
  Pipe mux_longest(const std::vector<Pipe>& others) const;
  std::vector<Pipe> fork(std::int64_t num_instances) const;
  std::vector<Pipe> demux(std::int64_t num_instances, const Callable& classifier_fn,
                          bool drop_none = false) const;

  // Workloads.
  /// Rows of `seq_len` tokens, as {"tokens", "positions", "segments"} and the `columns`. Segments
  /// count from 1, and are 0 on padding.
  Pipe pack(std::int64_t seq_len, const PackOptions& options = {}) const;
  /// `count` few-shot tasks from an indexed pipe, as {"support", "query"}. Each of the two is a
  /// collated sample whose labels run from 0 to `ways` - 1.
  Pipe episodes(std::int64_t ways, std::int64_t shots, std::int64_t queries, std::int64_t count,
                const EpisodeOptions& options = {}) const;
  /// Parts of an indexed pipe that share no class. `weights` apportion the classes.
  std::vector<Pipe> split_classes(const std::vector<double>& weights, std::uint64_t seed,
                                  const LabelOptions& options = {}) const;
  /// The samples of an indexed pipe whose label is among `classes`.
  Pipe select_classes(const List& classes, const LabelOptions& options = {}) const;
  /// Every sample once, with samples from `buffer` between them as the share `ratio` of the result.
  Pipe replay(const ReplayBuffer& buffer, double ratio) const;

  // Other.
  Pipe compose(OperatorFactory make_reader, std::string name = "compose") const;
  Pipe in_memory_cache() const;
  Pipe set_length(std::int64_t length) const;

  // These set an option of the loader that runs the pipe.
  Pipe prefetch(std::int64_t buffer_size = 10) const;
  Pipe pin_memory() const;
  Pipe fullsync(std::optional<double> timeout = std::nullopt) const;

  /// Does nothing: a source that cannot be replicated runs once in each rank anyway.
  Pipe sharding_round_robin_dispatch() const { return *this; }

  const NodePtr& node() const noexcept { return node_; }

 private:
  NodePtr node_;
};

/// The label of each `pipe[i]` of a finite, indexed pipe: an int, a str or bytes. A sample is read
/// only if its source does not know the label, or a later stage may have changed it.
List labels_of(const Pipe& pipe, const Column& label_col = "label",
               Framework tensors = Framework::kNumpy);

enum class MixStop : std::uint8_t {
  kAll,    ///< drains each source once
  kFirst,  ///< stops when a source that is drawn is empty
};

/// Other weights for `mix`, from that many draws on. They are counted over all lanes.
struct MixPhase {
  std::int64_t draws = 0;
  std::vector<double> weights{};
};

/// Draws each sample from one of `pipes`, in proportion to `weights`.
Pipe mix(const std::vector<Pipe>& pipes, const std::vector<double>& weights,
         MixStop stop = MixStop::kAll, const std::vector<std::string>& names = {},
         const std::vector<MixPhase>& schedule = {});

}  // namespace feedline
