#include "operators/packing/row_maker.h"

#include <algorithm>
#include <utility>

namespace feedline::engine {

HeldDocument::HeldDocument(Document document, Sample sample)
    : document(std::move(document)),
      sample(std::move(sample)),
      left_out(tokens_used(this->sample.receipt)),
      size(this->document.size()) {
  // A shorter seq_len may have truncated it since.
  const std::uint64_t all = size;
  for (const auto& [first, end] : left_out) size -= std::min(end, all) - std::min(first, all);
}

void RowMaker::add(const HeldDocument& held, std::uint64_t first, std::uint64_t size) {
  const auto add_run = [&](std::uint64_t count) {
    if (count > 0) add_segment(held, first, count, held.document.size(), held.sample.provenance());
  };
  add_part(sample_.makeup, held.sample, first + (size << 32U));
  for (const auto& [gap, gap_end] : held.left_out) {
    const std::uint64_t before = std::min(size, gap - std::min(gap, first));
    add_run(before);
    size -= before;
    first += before + (gap_end - gap);
  }
  add_run(size);
}

void RowMaker::omit(const HeldDocument& held, std::uint64_t first, std::uint64_t size,
                    Provenance from) {
  add_part(sample_.makeup, held.sample, first + (size << 32U));
  omitted_.push_back(std::move(from));
  row_.leave_unused(size);
}

void RowMaker::add_again(const HeldDocument& row, std::uint64_t first, std::uint64_t size,
                         Provenance from) {
  add_part(sample_.makeup, row.sample, first + (size << 32U));
  add_segment(row, first, size, 0, std::move(from));
}

void RowMaker::add_segment(const HeldDocument& held, std::uint64_t first, std::uint64_t size,
                           std::uint64_t size_in_ledger, Provenance from) {
  parts_.push_back(std::move(from));
  receipts_.add(held.sample.receipt, first, first + size, size_in_ledger);
  row_.add(held.document, first, size);
}

Sample RowMaker::finish(std::uint64_t occurrence) && {
  sample_.lineage = Lineage(Lineage::Kind::kBlend, std::move(parts_.empty() ? omitted_ : parts_));
  sample_.origin = sample_.lineage.parts().front().origin;
  sample_.value = std::move(row_).finish();
  sample_.occurrence = occurrence;
  sample_.receipt = std::move(receipts_).finish();
  sample_.weigh();
  return std::move(sample_);
}

}  // namespace feedline::engine
