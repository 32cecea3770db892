#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "feedline/pipes/function.h"

namespace feedline {

/// Random streams are numbered within each of these families, so adding a stage of one family
/// leaves the choices of the others alone.
enum class Randomness : std::uint8_t {
  kNone,
  kOrder,   ///< shuffle, mix, bucketbatch
  kNative,  ///< the library's random transforms
  kUser,    ///< users' functions, which may or may not call `rng()`
};

/// A tensor that has the same spec in every result, so that it can be written into its batch.
struct Output {
  TensorSpec spec;
  Value column{};  ///< where the result has it, or None if it is the whole result
};

/// The memory in a batch for one Output: a sample's row, or the rows of several.
struct OutputSlot {
  Tensor tensor;
  Value column{};
};

/// What a function may know about the sample it is called for. While it exists, it is the current
/// call of its thread.
class Call {
 public:
  struct Setting {
    std::uint64_t key = 0;           ///< a hash of the seed, the epoch and the family
    std::uint32_t first_stream = 0;  ///< the function's first stream within the family
    Allocator* allocator = nullptr;
    Framework tensors = Framework::kNumpy;
    bool cached = false;  ///< an `in_memory_cache` follows, so drawing numbers is an error
    std::uint64_t epoch = 0;
    bool sets_epoch = false;  ///< a stream should pass the epoch on to its iterable
  };

  /// `setting` and `slots` must outlive the call. `slots` are the sample's rows in its batch.
  Call(const Setting& setting, std::uint64_t occurrence,
       std::span<const OutputSlot> slots = {}) noexcept;
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// The innermost call on this thread, or null.
  static Call* current() noexcept;

  /// The key of the function's random stream `index` for this sample.
  std::uint64_t key(std::uint32_t index = 0) const noexcept;

  /// The generator of stream 0, which goes on where the last use in this call left it.
  Rng& rng();

  /// Uninitialised memory for the result, or for one `column` of it: its row in the batch, where it
  /// has one. Ask for each column only once.
  Tensor output(TensorSpec spec, const Value& column = {}) const;

  /// The library that the engine's tensors are shown in.
  Framework tensors() const noexcept { return setting_.tensors; }

  /// The loader's epoch.
  std::uint64_t epoch() const noexcept { return setting_.epoch; }
  bool sets_epoch() const noexcept { return setting_.sets_epoch; }

  /// Set when the input is a tuple of several columns, which Python passes as several arguments.
  bool spread = false;

  /// Kept for the length of the call, for a language binding's own generator.
  Value binding_state;

 private:
  const Setting& setting_;
  std::uint64_t occurrence_;
  std::span<const OutputSlot> slots_;
  Call* outer_;
  std::optional<Rng> rng_;
};

/// The engine's side of a function. It is pure and thread-safe.
class Function {
 public:
  struct Traits {
    std::string name;
    Randomness randomness = Randomness::kUser;
    std::uint32_t streams = 1;      ///< how many random streams it draws from
    bool interpreted = false;       ///< runs under an interpreter's lock
    std::vector<Output> outputs{};  ///< what it takes from `Call::output` for every result
    bool fetches = false;           ///< may ask a server for each sample
  };

  explicit Function(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Function() = default;

  const Traits& traits() const noexcept { return traits_; }

  virtual Value apply(Value input, Call& call) const = 0;

  /// What `apply` would give for each of `inputs`, where one call for all is quicker. Nothing means
  /// that they must be applied one by one.
  virtual std::optional<List> apply_many(const List& /*inputs*/, Call& /*call*/) const {
    return std::nullopt;
  }

  /// One function that gives the same bits as this one and then `next`, or null. Its streams are
  /// this one's followed by `next`'s.
  virtual FunctionPtr fuse(const Function& /*next*/) const { return nullptr; }

  /// If not empty, `map` adds these in turn instead of this function.
  virtual std::vector<FunctionPtr> parts() const { return {}; }

  /// Runs `calls`, which applies this function many times, so that a lock is taken only once.
  virtual void enter(const std::function<void()>& calls) const { calls(); }

 private:
  Traits traits_;
};

}  // namespace feedline
