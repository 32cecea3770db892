#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "operators/operator.h"

namespace feedline::engine {

/// The base of cursors that rearrange a stream block by block. Unlike a buffer that swaps samples
/// in and out, which holds some of any age, it is restored by reading one block again. The next
/// block is read while the current one is yielded, so that there is no pause between them.
class BlockCursor : public Cursor {
 public:
  /// A block holds `unit` times `units` samples. A restored cursor keeps the unit it was saved
  /// with. `remedy` says how to make blocks smaller.
  BlockCursor(const Context& context, std::uint64_t unit, std::uint64_t units = 1,
              const char* remedy = "Lower its buffer_size, or the number of lanes.")
      : context_(context),
        input_(context),
        unit_(unit),
        units_(units),
        hold_(context.hold(remedy)) {}

  std::optional<Sample> next() final;
  bool read(Samples& out, std::size_t most) final;
  Value save() const final;
  void restore(const Value& position) final;

 protected:
  /// Turns a block into what is yielded for it. `rng` is its own.
  virtual void arrange(Samples& /*block*/, Rng& /*rng*/) {}

  /// Then changes the order in which those samples are yielded, which is cheaper than moving them.
  virtual void permute(std::span<std::size_t> /*order*/, Rng& /*rng*/) {}

  const Context& context() const noexcept { return context_; }
  std::uint64_t unit() const noexcept { return unit_; }
  /// Of the block that is being arranged.
  std::uint64_t block_number() const noexcept { return coming_number_ - 1; }

 private:
  bool has_next();
  Sample& take();
  void read_ahead(std::uint64_t count);
  bool next_block();

  Context context_;
  Input input_;
  std::uint64_t unit_;
  std::uint64_t units_;
  Hold hold_;

  Samples current_;
  std::vector<std::size_t> order_;  // of current_
  Mark current_mark_;
  std::uint64_t taken_ = 0;
  Trail yielded_;  // of the current block
  std::uint64_t restored_ = 0;
  Trail expected_;

  Samples coming_;
  Mark coming_mark_;
  std::uint64_t coming_number_ = 0;
  bool ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace feedline::engine
