// What a Value of each boxed kind points to.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "feedline/core/block_cache.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/core/value.h"

namespace feedline {

template <class T>
struct Value::Boxed : Box {
  explicit Boxed(T initial) : contents(std::move(initial)) {}

  static void* operator new(std::size_t size) { return block_cache::allocate(size); }
  static void operator delete(void* box, std::size_t size) noexcept {
    block_cache::release(box, size);
  }

  T contents;
};

struct Value::Fields : Boxed<Dict> {
  using Boxed::Boxed;

  /// Whether it is a LazyRow.
  bool is_row = false;
};

/// A dict whose fields lie in a record batch until someone asks for them. It then lets go of the
/// batch, so the few rows that a filter keeps do not keep all batches alive.
class LazyRow final : public Value::Fields {
 public:
  static Value make(RecordBatchPtr batch, std::uint32_t number, std::size_t footprint);

  /// Null if `value` is anything else.
  static LazyRow* in(const Value& value) noexcept {
    if (!value.is(Value::Kind::kDict)) return nullptr;
    auto* fields = static_cast<Value::Fields*>(value.slot_.box);
    return fields->is_row ? static_cast<LazyRow*>(fields) : nullptr;
  }

  /// A hint that `value`, of any kind, will soon be used.
  static void expect(const Value& value) noexcept {
    if (!value.boxed()) return;
    const auto* box = reinterpret_cast<const char*>(value.slot_.box);
    __builtin_prefetch(box, 1);
    __builtin_prefetch(box + sizeof(LazyRow) - 1, 1);
  }

  /// That of its fields, whether or not they are made.
  std::size_t footprint() const noexcept { return footprint_; }

  /// It may leave them unmade if `one_in` rows of the batch take little more than its footprint.
  void make_fields(std::size_t one_in = ~std::size_t{0});

  /// Calls `look(batch, number)`, which must be brief. Returns false instead if the fields are
  /// made.
  bool if_stored(const auto& look) {
    if (!lock()) return false;
    const auto leave = [](LazyRow* row) { row->unlock(State::kInBatch); };
    const std::unique_ptr<LazyRow, decltype(leave)> locked(this);
    look(std::as_const(batch_), number_);
    return true;
  }

  /// The same, for a caller whose value no other thread uses. A row that has no other value then
  /// needs no lock.
  bool if_stored_here(const auto& look) {
    if (references.load(std::memory_order_acquire) != 1) return if_stored(look);
    if (batch_) look(std::as_const(batch_), number_);
    return batch_ != nullptr;
  }

 private:
  enum class State : std::uint8_t { kInBatch, kLocked, kMade };

  LazyRow(RecordBatchPtr batch, std::uint32_t number, std::size_t footprint);

  /// Locks `batch_` and `contents`, which nobody does for long. False if the fields are made.
  bool lock() noexcept;
  void unlock(State state) noexcept { state_.store(state, std::memory_order_release); }

  std::atomic<State> state_{State::kInBatch};
  std::uint32_t number_;
  std::size_t footprint_;
  RecordBatchPtr batch_;
};

}  // namespace feedline
