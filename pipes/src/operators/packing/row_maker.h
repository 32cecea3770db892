#pragma once

#include <cstdint>
#include <vector>

#include "feedline/pipes/internal/ledger.h"
#include "operators/packing/document.h"

namespace feedline::engine {

/// A document that is being packed. It leaves out the tokens that its receipt says were delivered
/// before a change of course.
struct HeldDocument {
  /// `sample` has given its value to `document`.
  HeldDocument(Document document, Sample sample);

  Document document;
  Sample sample;
  TokenRuns left_out;
  /// How many tokens remain.
  std::uint64_t size;
};

/// Makes the sample for one row.
class RowMaker {
 public:
  RowMaker(std::uint64_t seq_len, const PackOptions& options) : row_(seq_len, options) {}

  std::uint64_t room() const noexcept { return row_.room(); }
  bool empty() const noexcept { return row_.empty(); }

  /// Adds `size` of the remaining tokens, from number `first` on. They must fit.
  void add(const HeldDocument& held, std::uint64_t first, std::uint64_t size);

  /// Like `add`, but their room becomes padding. They are of the document `from`.
  void omit(const HeldDocument& held, std::uint64_t first, std::uint64_t size, Provenance from);

  /// Adds tokens of the document `from` in another row. A ledger cannot follow those.
  void add_again(const HeldDocument& row, std::uint64_t first, std::uint64_t size, Provenance from);

  Sample finish(std::uint64_t occurrence) &&;

 private:
  void add_segment(const HeldDocument& held, std::uint64_t first, std::uint64_t size,
                   std::uint64_t size_in_ledger, Provenance from);

  PackedRow row_;
  Sample sample_;
  /// The row's documents. A row that has only omitted ones goes by those, so a gate removes it.
  std::vector<Provenance> parts_;
  std::vector<Provenance> omitted_;
  PieceReceipts receipts_;
};

}  // namespace feedline::engine
