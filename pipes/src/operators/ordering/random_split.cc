#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>

#include "feedline/core/internal/fork.h"
#include "feedline/core/internal/permutation.h"
#include "feedline/core/internal/record_batch.h"
#include "operators/counting_cursor.h"
#include "operators/weights.h"

namespace feedline {
namespace {

using namespace engine;

/// A part lists its members to stay indexed. Beyond this length it is a stream instead.
constexpr std::uint64_t kMostMembers = std::uint64_t{1} << 28U;

/// Each position draws a distinct lot, and a part is a range of lots. With an unknown length there
/// are `Length::kMax` lots, so the parts' sizes follow their weights only on average. A sample then
/// draws by its occurrence, which a filter that keeps other samples in each epoch does not move.
struct Part {
  bool holds(std::uint64_t position) const {
    const std::uint64_t lot = lots(position);
    return first <= lot && lot < end;
  }

  /// How many samples of the whole there are for each of the part. It must not be empty.
  std::uint64_t one_in() const {
    return (total.known() ? total.count : Length::kMax) / (end - first);
  }

  Permutation lots;
  Length total;
  std::uint64_t first;
  std::uint64_t end;
};

class SplitCursor final : public CountingCursor {
 public:
  SplitCursor(const Context& context, const Part& part)
      : CountingCursor(context), part_(part), may_skip_(context.plan().options().skip_errors) {}

  std::optional<Sample> next() override {
    while (auto sample = input.next()) {
      if (part_.total.known() && count >= part_.total.count) wrong_length("more");
      const std::uint64_t position = count++;
      if (part_.holds(part_.total.known() ? position : sample->occurrence % Length::kMax)) {
        detach_rows(sample->value, part_.one_in());
        return sample;
      }
    }
    if (part_.total.known() && count < part_.total.count && !may_skip_)
      wrong_length(std::to_string(count));
    return std::nullopt;
  }

 private:
  [[noreturn]] void wrong_length(const std::string& actual) const {
    throw DataError(fmt::format("random_split expected {} samples, but the pipe has {}",
                                part_.total.count, actual));
  }

  const Part& part_;
  bool may_skip_;
};

/// Whether each sample stands for a record of a stream of files, or for a part of one.
bool follows_records(const Node& node) {
  const Traits& traits = node.traits();
  const bool per_sample = traits.runs_in_tasks() || traits.is<LoaderSettings, kind::Cache>();
  return per_sample ? follows_records(*node.inputs()[0]) : traits.files() > 0;
}

/// Whether a length comes from a stream's files. Such a stream is split by record all the same, so
/// that each lane reads only its own files.
bool is_counted_by_files(const Node& node) {
  if (!node.length().known() || node.traits().claims_length()) return false;
  return node.traits().files() > 0 || std::ranges::any_of(node.inputs(), [](const NodePtr& input) {
           return is_counted_by_files(*input);
         });
}

class SplitNode final : public Node, public Selecting, public Streamed {
 public:
  SplitNode(const NodePtr& input, std::string signature, const Part& part)
      : Node(
            {.name = "random_split",
             .relation = Relation::kSelects,
             .signature = std::move(signature),
             .length =
                 part.total.known() ? Length::of(part.end - part.first) : input->length().blurred(),
             .indexed = part.total.known() && part.total.count <= kMostMembers &&
                        part.total.count == input->length().count,
             .commutes = !part.total.known() && follows_records(*input) ? kWithLanes : kWithNothing,
             .cost = Cost::kLight,
             .needs_positions = true},
            {input}),
        part_(part) {}

  void route(const TaskContext& context, const Refs& refs, std::span<Refs> inputs) const override {
    if (!listed_) list_members(context);
    for (const Ref& ref : refs) inputs[0].push_back({members_[ref.index], ref.pass});
  }

  CursorPtr open(const Context& context) const override {
    return std::make_unique<SplitCursor>(context, part_);
  }

 private:
  /// It works in stretches, which a cancelled loader leaves for the next.
  void list_members(const TaskContext& context) const {
    std::vector<std::uint64_t> lots;
    while (!listed_) {
      context.check_cancelled();
      const std::lock_guard lock(mutex_);
      lots.resize(std::min<std::uint64_t>(part_.total.count - looked_at_, 1U << 16U));
      std::iota(lots.begin(), lots.end(), looked_at_);
      part_.lots.apply(lots);
      for (const std::uint64_t lot : lots) {
        if (part_.first <= lot && lot < part_.end) members_.push_back(looked_at_);
        ++looked_at_;
      }
      listed_ = looked_at_ == part_.total.count;
    }
  }

  Part part_;
  mutable std::atomic<bool> listed_{false};
  mutable ForkSafeMutex mutex_;  // guards the rest, until they are listed
  mutable std::uint32_t looked_at_ = 0;
  mutable std::vector<std::uint32_t> members_;
};

/// Whether a sample's position in this pipe can depend on the epoch or on the number of lanes.
bool order_varies(const Node& node) {
  return node.sharded() || find_upstream(node, [](const Node& upstream) {
                             return upstream.traits().randomness == Randomness::kOrder;
                           }) != nullptr;
}

}  // namespace

std::vector<Pipe> Pipe::random_split(const std::vector<double>& weights, std::uint64_t seed,
                                     std::optional<std::int64_t> total_length) const {
  if (order_varies(*node_)) {
    // Splitting by position here would move samples between the parts, so split earlier.
    if (!node_->traits().commutes_with(kWithSplit)) {
      throw std::invalid_argument(fmt::format(
          "random_split after {} could put a sample in different parts in different runs. Split "
          "before shuffling and sharding.",
          node_->traits().name));
    }
    std::vector<Pipe> parts = Pipe(node_->inputs()[0]).random_split(weights, seed, total_length);
    for (Pipe& part : parts) part = Pipe(node_->over({part.node()}));
    return parts;
  }
  const Length own = is_counted_by_files(*node_) ? Length{} : node_->length();
  const Length total = total_length ? Length::of(at_least(0, *total_length, "total_length")) : own;
  const std::uint64_t lots = total.known() ? total.count : Length::kMax;
  Part part{Permutation(lots, scramble(seed)), total, 0, 0};
  std::vector<Pipe> parts;
  for (const std::uint64_t size : apportion(weights, lots)) {
    part.first = std::exchange(part.end, part.end + size);
    parts.push_back(make_operator<SplitNode>(
        {node_},
        fmt::format("random_split({} of {}, seed {})", parts.size(), fmt::join(weights, " "), seed),
        part));
  }
  return parts;
}

}  // namespace feedline
