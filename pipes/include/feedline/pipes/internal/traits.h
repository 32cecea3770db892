// What a source or an operator says about itself. The engine knows nothing else of it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/internal/length.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// How a node's samples come from those of its inputs.
enum class Relation : std::uint8_t {
  kSource,      ///< it has no inputs
  kTransforms,  ///< sample i comes from the input's sample i alone, as in `map`
  kSelects,     ///< each is an input's sample, unchanged, as in `filter`, `shuffle` and `concat`
  kExpands,     ///< each is a part of one input sample, as in `flatmap`
  kGroups,      ///< each is made of several input samples, as in `batch`
  kPairs,       ///< sample i joins sample i of every input, as in `zip`
  kOpaque,      ///< anything else
};

/// What a node may change places with, and still yield the same samples in some order. Join them
/// with `|`.
enum Commutes : std::uint8_t {
  kWithNothing = 0,
  kWithFileOrder = 1,                ///< a shuffle of its source's files
  kWithLanes = 2U | kWithFileOrder,  ///< the shard point
  kWithSplit = 4,                    ///< `random_split`
};

constexpr Commutes operator|(Commutes a, Commutes b) {
  return static_cast<Commutes>(unsigned{a} | unsigned{b});
}

/// What the node's part in a task costs, which decides the thread that runs it.
enum class Cost : std::uint8_t {
  kLight,        ///< too little to be worth a change of thread
  kNative,       ///< any thread of the pool runs it
  kInterpreted,  ///< it runs under an interpreter's lock
};

/// Which code of the user's the node runs.
enum class UserCode : std::uint8_t {
  kNone,
  kFunction,  ///< a function, whose objects may change between epochs
  kReader,    ///< a reader that keeps state, and may have side effects
};

/// The files that a source's records lie in.
struct FileNames {
  std::uint64_t count = 0;
  /// A file's absolute path, or its URL without secrets.
  std::function<std::string(std::uint64_t place)> location{};
  /// What all locations start with, up to a slash.
  std::string folder{};
};

/// The kinds of node that the engine treats specially, each with its data.
namespace kind {

/// Any other operator.
struct Plain {};

struct Source {
  /// For a stream of files: how many. It must then honour `Context::file_order`, and
  /// `Context::lane` whenever its `Dealing` says so.
  std::uint64_t files = 0;
  /// The spec of every sample, if it writes them into `TaskContext::slots`.
  std::optional<TensorSpec> output{};
  /// It asks a server for each sample.
  bool fetches = false;
  /// It yields only this rank's share, and so stands for the shard point.
  bool own_share = false;
  /// It can be read only once.
  bool one_shot = false;
  /// An indexed source has one file for each of its counts, or else one for each sample.
  FileNames names{};
};

/// A `PerSample` that changes each sample.
struct Map {
  /// The column that is written, or None for the whole sample.
  Column column{};
  /// The tensors in what is written that it can put into `TaskContext::slots`.
  std::vector<Output> outputs{};
  /// It stacks a batch's tensors by the default rules.
  bool collates = false;
  /// It may ask a server for each sample.
  bool fetches = false;
};

/// A `PerSample` that drops samples.
struct Filter {
  /// Filters with the same one of these draw the same numbers, as the branches of a `demux` must.
  std::shared_ptr<const void> siblings{};
};

/// An `Expanding` node.
struct Expand {};

/// The shard point.
struct Shard {
  std::optional<std::uint64_t> lanes{};
};

/// Batches of one size. The last such stage of a pipe cuts its steps.
struct Batch {
  std::uint64_t size = 1;
  bool drop_last = false;
  /// False for the groups that another operator makes for its own use.
  bool for_training = false;
};

/// Batches of varying size, which the loader may split as groups.h says.
struct VaryingBatch {
  bool for_training = false;
  /// Set if it drops every batch that lacks this size. The loader then drops too, and splits none.
  std::optional<std::uint64_t> only_size{};
};

/// Reads its input in several passes, or without end.
struct Cycle {
  std::optional<std::uint64_t> passes{};
};

/// Its length is a user's claim, which a run must check.
struct ClaimedLength {};

/// Keeps its input's samples for later epochs, so nothing before it may draw random numbers.
struct Cache {};

/// Draws from its inputs at random. Each lane does so for itself, from that lane of every input.
struct Blend {};

/// Looks samples up by position. Its inputs keep the order of `pipe[i]` in every epoch and pass,
/// and their shard points and settings are ignored. Their random maps stay fresh.
struct Lookup {
  /// Set if it and its inputs may be others in the next epoch: a digest of what they are now. Only
  /// a state from inside an epoch is tied to that.
  std::string version{};
};

/// Made from an object that the user may change between epochs. It is then built again.
struct Changing {
  std::function<bool()> has_changed;
};

/// Changes no sample, and only sets options of the loader.
struct LoaderSettings {
  std::optional<std::uint64_t> lanes{};
  std::optional<std::uint64_t> prefetch{};
  std::optional<double> peer_timeout{};
  bool pin_memory = false;
  bool fullsync = false;
};

using Any = std::variant<Plain, Source, Map, Filter, Expand, Shard, Batch, VaryingBatch, Cycle,
                         ClaimedLength, Cache, Blend, Lookup, Changing, LoaderSettings>;

}  // namespace kind

using kind::LoaderSettings;

/// Only `name` and `relation` are required. Every other default is the safe choice.
struct Traits {
  /// For messages: the operator's name, or its function's.
  std::string name;
  Relation relation;
  /// The operator and the arguments that decide which sample stands where. A saved state is tied to
  /// these, so they are stable between releases. Empty for a stage that decides nothing.
  std::string signature{};
  /// A source's data in a few words and a digest, which changes whenever the data does.
  std::string data{};
  Length length{};
  /// On a sharded stream, the length depends on the number of lanes.
  bool length_by_lane = false;
  /// It is `Indexed`, and is read that way if all its inputs are.
  bool indexed = false;
  kind::Any kind{};
  Commutes commutes = kWithNothing;
  Randomness randomness = Randomness::kNone;
  std::uint32_t streams = 1;
  Cost cost = Cost::kNative;
  UserCode user_code = UserCode::kNone;
  /// It would pair or divide samples wrongly if one of its input's were missing.
  bool needs_positions = false;

  template <class... Kinds>
  bool is() const noexcept {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }

  /// The data of a kind, or its defaults for a node of another kind.
  template <class Kind>
  const Kind& as() const noexcept {
    static const Kind defaults{};
    return is<Kind>() ? *std::get_if<Kind>(&kind) : defaults;
  }

  bool commutes_with(Commutes other) const noexcept { return (commutes & other) == other; }
  bool one_to_one() const noexcept { return relation == Relation::kTransforms; }
  /// Whether each sample comes from a single input sample, and so has that one's origin.
  bool keeps_origins() const noexcept {
    return one_to_one() || relation == Relation::kSelects || relation == Relation::kExpands;
  }
  /// Whether the executor runs it on a stream too, so that it needs no cursor of its own.
  bool runs_in_tasks() const noexcept { return is<kind::Map, kind::Filter, kind::Expand>(); }
  /// Whether it makes batches that are meant as training steps.
  bool batching() const noexcept {
    return as<kind::Batch>().for_training || as<kind::VaryingBatch>().for_training;
  }
  /// Whether it makes batches for the next operator's own use.
  bool groups_for_operator() const noexcept { return is<kind::Batch>() && !batching(); }

  bool light() const noexcept { return cost == Cost::kLight; }
  bool interpreted() const noexcept { return cost == Cost::kInterpreted; }
  bool calls_user() const noexcept { return user_code != UserCode::kNone; }
  bool runs_reader() const noexcept { return user_code == UserCode::kReader; }
  bool collates() const noexcept { return as<kind::Map>().collates; }
  bool claims_length() const noexcept { return is<kind::ClaimedLength>(); }
  bool can_change() const noexcept { return is<kind::Changing>(); }
  bool fetches() const noexcept { return as<kind::Source>().fetches || as<kind::Map>().fetches; }
  bool own_share() const noexcept { return as<kind::Source>().own_share; }
  bool one_shot() const noexcept { return as<kind::Source>().one_shot; }
  std::uint64_t files() const noexcept { return as<kind::Source>().files; }
};

}  // namespace feedline::engine
