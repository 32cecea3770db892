// A source or an operator is a `Node`, which holds its traits and inputs, and also derives from the
// interfaces below that it can serve. All are called from many threads at once, and a node is
// immutable but for caches.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "feedline/pipes/internal/sample.h"
#include "feedline/pipes/internal/traits.h"

namespace feedline {

class Node {
 public:
  using Inputs = std::vector<NodePtr>;
  using Builder = std::function<std::shared_ptr<Node>(const Inputs&)>;

  /// Throws `std::invalid_argument` if sharded and unsharded inputs are combined.
  explicit Node(engine::Traits traits, Inputs inputs = {});
  virtual ~Node() = default;

  /// The node that `builder` makes of `inputs`. It keeps the builder for `over`.
  static NodePtr build(const Inputs& inputs, Builder builder);

  /// The same operator over other inputs. This node must come from `build`.
  NodePtr over(const Inputs& inputs) const { return build(inputs, builder_); }

  const engine::Traits& traits() const noexcept { return traits_; }
  const Inputs& inputs() const noexcept { return inputs_; }
  engine::Length length() const noexcept { return traits_.length; }

  /// Whether it is the shard point or comes after it.
  bool sharded() const noexcept { return sharded_; }

 private:
  engine::Traits traits_;
  Inputs inputs_;
  Builder builder_;
  bool sharded_ = false;
};

namespace engine {

class Context;
class Cursor;
class TaskContext;

/// A node with random access. It is evaluated for many elements at once.
struct Indexed {
  virtual ~Indexed() = default;

  /// Fills in the elements of each input that `refs` need.
  virtual void route(const TaskContext& context, const Refs& refs,
                     std::span<Refs> inputs) const = 0;

  /// The elements `refs`, given the samples that `route` asked for. A `Relation::kTransforms` must
  /// also take the samples of a stream here.
  virtual Samples read(const TaskContext& context, const Refs& refs,
                       std::span<Samples> inputs) const = 0;
};

/// An `Indexed` that only chooses elements of its one input.
struct Selecting : Indexed {
  Samples read(const TaskContext& /*context*/, const Refs& /*refs*/,
               std::span<Samples> inputs) const final {
    return std::move(inputs[0]);
  }
};

/// A node that is read in order. An indexed operator needs this too, for an input that is a stream.
struct Streamed {
  virtual ~Streamed() = default;

  /// A cursor over one lane.
  virtual std::unique_ptr<Cursor> open(const Context& context) const = 0;
};

/// A map or a filter. It serves indexed pipes and streams alike.
struct PerSample : Indexed {
  /// Works on the good samples in place.
  virtual void process(const TaskContext& context, Samples& samples) const = 0;

  void route(const TaskContext& /*context*/, const Refs& refs, std::span<Refs> inputs) const final {
    inputs[0] = refs;
  }
  Samples read(const TaskContext& context, const Refs& /*refs*/,
               std::span<Samples> inputs) const final {
    process(context, inputs[0]);
    return std::move(inputs[0]);
  }
};

/// A node that turns each sample into any number, in tasks.
struct Expanding {
  virtual ~Expanding() = default;

  /// The items of one value. A later task may go on with the generator, and each `next` runs under
  /// a Call of its own.
  virtual std::unique_ptr<Generator> expand(Value input, Call& call) const = 0;

  /// Runs `calls` under whatever lock `expand` and its generators need.
  virtual void enter(const std::function<void()>& calls) const = 0;
};

/// A node that can take over the work of the one before it.
struct Fusing {
  virtual ~Fusing() = default;

  /// One node that does the work of `previous` and then its own, or null.
  virtual NodePtr fuse(const Node& previous) const = 0;

  /// Called once a plan runs the two apart. That may be because others read `previous` too.
  virtual void check_apart(const Node& previous) const = 0;
};

/// A source that has better words for a sample than "sample 17 of Name".
struct Describing {
  virtual ~Describing() = default;

  /// As in "train-3.tar, member 17.jpg". `column` may be None.
  virtual std::string describe(const Origin& origin, const Column& column) const = 0;
};

/// A stream that can tell whether it has a record.
struct Probing {
  virtual ~Probing() = default;

  /// How many records the file has, or nothing if finding that out would take long.
  virtual std::optional<std::uint64_t> count_records(std::uint32_t file) const = 0;
};

/// An indexed source of which the first release made other samples, or another number of them. An
/// epoch that began under that release must end with those: see `PlanOptions::first_release`.
struct Revised {
  virtual ~Revised() = default;

  /// The source as it was then, with its signature of then. Null if it was the same.
  virtual NodePtr as_first_released() const = 0;
};

/// The base of every source with random access.
class IndexedSource : public Node, public Indexed {
 public:
  /// `counts` gives the number of samples in each of its files. Without files, it has one count.
  IndexedSource(Traits traits, const std::vector<std::uint64_t>& counts);

  /// Gives a value to each of `samples`, which have their origins. `TaskContext::each` turns what
  /// it throws for one sample into that sample's error.
  virtual void fill(const TaskContext& context, const Refs& refs, Samples& samples) const = 0;

  void route(const TaskContext& /*context*/, const Refs& /*refs*/,
             std::span<Refs> /*inputs*/) const final {}
  Samples read(const TaskContext& context, const Refs& refs, std::span<Samples> inputs) const final;

  /// How many samples come before each file.
  std::span<const std::uint64_t> starts() const noexcept { return starts_; }
  Origin origin_of(StageId stage, std::uint64_t index) const;

 private:
  std::vector<std::uint64_t> starts_;
};

/// `node`, built again as far as a `kind::Changing` before it has changed.
NodePtr up_to_date(const NodePtr& node);

/// `node`, built again over each `Revised` source as it was. It is `node` itself if none differs.
NodePtr as_first_released(const NodePtr& node);

}  // namespace engine
}  // namespace feedline
