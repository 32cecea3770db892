#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <string>

#include "feedline/pipes/pipe.h"
#include "feedline/reading_service/cuda.h"
#include "feedline/reading_service/reading_service.h"
#include "feedline/reading_service/stats.h"

namespace feedline {

/// What happens at the end of an epoch when the ranks' shares differ.
enum class Uneven : std::uint8_t {
  kBalance,  ///< equal steps and every sample once
  kMask,     ///< full batches padded with repeats, yielded as (batch, valid)
  kDrop,     ///< all ranks stop when the first runs dry
  kAllow,    ///< every sample once, and step counts may differ
};

enum class OnError : std::uint8_t { kRaise, kSkip };

class BatchPreparer;

struct LoaderOptions {
  Service reading_service{};
  std::uint64_t seed = 0;
  Uneven uneven = Uneven::kBalance;
  /// How many steps are made ahead of the consumer, or more if that would leave threads idle.
  std::int64_t prefetch = 2;
  /// Delivers tensors in pinned memory. Without CUDA, it warns and has no effect.
  bool pin_memory = false;
  /// "cuda" or "cuda:1" delivers tensors on that GPU. The first means the current device of the
  /// thread that iterates, or else the local rank's.
  std::optional<std::string> device{};
  /// The stream that the consumer works on, asked at each step. Empty means the default stream.
  std::function<CudaStream(int device)> consumer_stream{};
  /// Called when the GPU has no room for a batch, for a framework to give up the memory it caches.
  std::function<void()> free_device_memory{};
  OnError on_error = OnError::kRaise;
  /// How many bad samples each rank may skip in an epoch.
  std::int64_t max_errors = 100;
  /// The most seconds to wait for one step.
  std::optional<double> timeout{};
  /// Internal, for language bindings: how functions see tensors, and what to call while waiting.
  Framework tensors = Framework::kNumpy;
  Poll poll{};

  /// If set, this share of the samples read takes the place of `max_errors`. It is below 1.
  std::optional<double> max_error_share{};
  /// The most bytes that the loader holds. By default, half of this rank's part of the memory of
  /// the machine or its control group. Reading ahead gives way, and what cannot is an Error.
  std::optional<std::int64_t> memory_limit{};
  /// Internal: the seconds that one step may take before the loader warns.
  double patience = 120;
  /// Internal, for language bindings. It must outlive the loader.
  const BatchPreparer* preparer = nullptr;
};

struct LoadOptions {
  /// If false, the named sources of a `mix` and the `seq_len` of `pack` may differ from the
  /// state's.
  bool strict = true;
  /// Records to leave out from there on, as `origins` gives them. Later states keep them.
  List exclude{};
};

class Loader;

/// One pass over a loader. Making it has no effect; its first `next` binds it to an epoch and
/// invalidates older ones. Destroying it in mid-epoch is a `break`.
class Epoch {
 public:
  Epoch(Epoch&& other) noexcept = default;
  Epoch& operator=(Epoch&& other) noexcept;
  ~Epoch();

  /// The next step, or nothing once the epoch has ended or failed.
  std::optional<Value> next();

  /// What `next` will give. It binds the epoch and fails as `next` does, but the state, `gather`
  /// and the counts stay with the step before. For a loop that must know its last step.
  std::optional<Value> peek();

  /// The steps that are left, for a range-based for. Leaving that loop does not end the epoch.
  class Rest;
  Rest begin();
  static std::default_sentinel_t end() { return {}; }

  // It is itself the input iterator of a loader or a pipe.
  using value_type = Value;
  using difference_type = std::ptrdiff_t;
  const Value& operator*() const { return current_.value(); }
  Epoch& operator++();
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !current_; }

 private:
  friend class DataLoader;
  explicit Epoch(std::shared_ptr<Loader> loader) : loader_(std::move(loader)) {}

  std::shared_ptr<Loader> loader_;
  std::uint64_t ticket_ = 0;  // 0 until it is bound
  std::optional<Value> current_;
};

class Epoch::Rest {
 public:
  using value_type = Value;
  using difference_type = std::ptrdiff_t;

  explicit Rest(Epoch& epoch) : epoch_(&epoch) {}
  const Value& operator*() const { return **epoch_; }
  Rest& operator++() { return *this = epoch_->begin(); }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t end) const { return *epoch_ == end; }

 private:
  Epoch* epoch_;
};

inline Epoch::Rest Epoch::begin() { return Rest(++*this); }

/// Runs a pipe, epoch after epoch. One thread iterates at a time; any may call the other methods.
class DataLoader {
 public:
  /// Reads nothing and contacts no rank. Throws `std::invalid_argument`.
  explicit DataLoader(const Pipe& pipe, LoaderOptions options = {});

  Epoch iterate() const { return Epoch(loader_); }
  Epoch begin() const { return std::move(++iterate()); }
  static std::default_sentinel_t end() { return {}; }

  /// The running epoch during a loop, and otherwise the one that the next loop will run.
  std::uint64_t epoch() const;
  int rank() const;
  int world_size() const;

  /// This rank's steps in a whole epoch. Throws TypeError if they are not known.
  std::uint64_t size() const;

  /// Chooses the next loop's epoch. Naming the current one keeps a restored position.
  void set_epoch(std::uint64_t epoch);

  /// Starts again at epoch 0 with another seed.
  void seed(std::uint64_t seed);

  /// Goes on with another pipe, from the start of the next epoch, with the same threads, workers
  /// and connections. A restored position is kept if it fits. Throws `std::invalid_argument`.
  void set_pipe(const Pipe& pipe);

  /// Moves on as if `steps` steps had been taken, into later epochs if need be.
  void skip(std::uint64_t steps);

  /// The position after the last step delivered, as plain JSON data. It is not collective.
  Value state_dict() const;

  /// Continues from a state of any world size and batch size, with its seed. Throws StateError.
  /// Throws `std::invalid_argument` if `options.exclude` names a record that the pipe lacks.
  void load_state_dict(const Value& state, const LoadOptions& options = {});

  /// For each sample of this rank's last step, a list of the records that it was made from. Each is
  /// a dict of "source", "file" and "record". Throws Error if no step was delivered yet.
  Value origins() const;

  /// Collective. Takes this step's per-sample outputs and returns all ranks', in global order and
  /// without padding. Tensors and lists hold one entry for each sample; dicts and tuples nest.
  Value gather(const Value& outputs);

  Stats stats() const;

  /// Writes the work behind the steps that are delivered from now on to a file that Perfetto opens,
  /// until `stop_trace`. Both throw Error if the file cannot be written.
  void start_trace(const std::string& path);
  void stop_trace();

  /// The plan in words: what is indexed, what was fused, and where it runs.
  std::string explain() const;

  /// Releases threads, processes and connections without waiting for any peer. The position is
  /// kept. The destructor of the last copy or iterator does the same.
  void shutdown();

 private:
  /// Internal.
  friend const Loader& loader_behind(const DataLoader& loader) { return *loader.loader_; }

  std::shared_ptr<Loader> loader_;
};

/// Runs `pipe` on this thread with one rank, seed 0 and epoch 0, as in `for (auto& x : pipe)`.
Epoch iterate(const Pipe& pipe, Framework tensors = Framework::kNumpy, Poll poll = {});
inline Epoch begin(const Pipe& pipe) { return std::move(++iterate(pipe)); }
inline std::default_sentinel_t end(const Pipe& /*pipe*/) { return {}; }

}  // namespace feedline

// Their `size` throws for a stream, and counts a whole epoch even where only a rest is left.
template <>
inline constexpr bool std::ranges::disable_sized_range<feedline::DataLoader> = true;
template <>
inline constexpr bool std::ranges::disable_sized_range<feedline::Pipe> = true;
