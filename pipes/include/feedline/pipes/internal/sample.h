#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "feedline/core/value.h"

namespace feedline::engine {

/// A stage's index in its plan. Every process that plans the same pipe gets the same ids.
using StageId = std::uint32_t;
inline constexpr StageId kNoStage = ~StageId{0};

/// The record that a sample came from, in terms that its source turns into words.
struct Origin {
  /// Set in `record` once the sample has been in a group, so that no error blames it for certain.
  static constexpr std::uint64_t kGrouped = std::uint64_t{1} << 63U;

  StageId source = kNoStage;
  std::uint32_t file = 0;
  std::uint64_t record = 0;
};

struct Provenance;

/// The samples that were joined into one. It is empty for a sample of a single record, which its
/// origin names. Immutable, cheap to copy, and safe to share between threads.
class Lineage {
 public:
  enum class Kind : std::uint8_t {
    kBatch,  ///< the parts are the items of a list, in order
    kTuple,  ///< it needs every part, as a pair from `zip` does
    kBlend,  ///< it holds something of each part, as a packed row does
  };

  Lineage() noexcept = default;
  Lineage(Kind kind, std::vector<Provenance> parts);
  Lineage(const Lineage& other) noexcept : joined_(other.joined_) {
    if (joined_ != nullptr) retain();
  }
  Lineage(Lineage&& other) noexcept : joined_(std::exchange(other.joined_, nullptr)) {}
  Lineage& operator=(Lineage other) noexcept {
    std::swap(joined_, other.joined_);
    return *this;
  }
  ~Lineage() {
    if (joined_ != nullptr) release();
  }

  bool empty() const noexcept { return joined_ == nullptr; }
  bool is(Kind kind) const noexcept;
  std::span<const Provenance> parts() const noexcept;

  /// Its memory, divided among the copies.
  std::size_t bytes() const noexcept { return empty() ? 0 : share_of_bytes(); }

 private:
  struct Joined;

  void retain() const noexcept;
  void release() noexcept;
  std::size_t share_of_bytes() const noexcept;

  Joined* joined_ = nullptr;
};

/// Where a sample came from, without the sample.
struct Provenance {
  Origin origin{};
  Lineage lineage{};
};

/// Names one element of an indexed pipe.
struct Ref {
  std::uint64_t index = 0;
  /// Tells apart the passes of the `cycle` stages downstream. 0 where there are none.
  std::uint64_t pass = 0;
};

/// What a sample of a stream was made from, where its occurrence alone does not say. A resume
/// compares it: see trail.h. Maps leave it alone, so they may differ from run to run.
struct Makeup {
  /// A hash of each field of an item that a user's code yielded, or 0.
  using Contents = std::array<std::uint8_t, 8>;

  bool has_contents() const noexcept { return std::bit_cast<std::uint64_t>(contents) != 0; }
  bool empty() const noexcept { return parts == 0 && !has_contents(); }

  /// A hash of the samples that were joined into it.
  std::uint32_t parts = 0;
  Contents contents{};
};

/// What a sample holds of the sources of a mix, in the form that ledger.h gives. Most have none.
class Receipt {
 public:
  Receipt() noexcept = default;
  explicit Receipt(Value entries) : entries_(std::make_unique<Value>(std::move(entries))) {}
  Receipt(const Receipt& other) : Receipt(other.empty() ? Receipt() : Receipt(*other)) {}
  Receipt(Receipt&&) noexcept = default;
  Receipt& operator=(const Receipt& other) { return *this = Receipt(other); }
  Receipt& operator=(Receipt&&) noexcept = default;

  bool empty() const noexcept { return entries_ == nullptr; }
  const Value& operator*() const noexcept { return *entries_; }

 private:
  std::unique_ptr<Value> entries_;
};

/// A value on its way through a pipe.
struct Sample {
  Value value{};
  /// Keys the sample's random numbers. It is unique within a stage and a pass.
  std::uint64_t occurrence = 0;
  Origin origin{};
  /// Inside a task, a sample that failed or was filtered out keeps its place. Cursors yield none.
  std::exception_ptr error{};
  bool dropped : 1 = false;
  /// The value's footprint in units of `sizeof(Value)`, or 0 for a plain number. Whoever makes a
  /// value weighs it while it is in the processor's cache, so that holding it costs no walk.
  std::uint32_t weight : 31 = 0;
  Makeup makeup{};
  Lineage lineage{};
  Receipt receipt{};

  std::size_t bytes() const noexcept { return sizeof(Sample) + weight * sizeof(Value); }
  void set_bytes(std::size_t bytes) noexcept {
    weight = static_cast<std::uint32_t>(std::min<std::size_t>(bytes / sizeof(Value), 0x7fffffff)) &
             0x7fffffffU;
  }
  void weigh() {
    set_bytes((value.kind() >= Value::Kind::kStr ? footprint(value) : 0) + lineage.bytes());
  }

  Provenance provenance() const { return {origin, lineage}; }
  void set_provenance(Provenance from) {
    origin = from.origin;
    lineage = std::move(from.lineage);
  }

  bool good() const noexcept { return !error && !dropped; }
};

using Refs = std::vector<Ref>;
using Samples = std::vector<Sample>;

/// The memory that `samples` hold.
inline std::size_t bytes_of(std::span<const Sample> samples) {
  std::size_t bytes = 0;
  for (const Sample& sample : samples) bytes += sample.bytes();
  return bytes;
}

}  // namespace feedline::engine
