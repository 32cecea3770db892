#include "images/huffman/codes.h"

#include <algorithm>
#include <utility>

namespace feedline::io::huffman {

bool Codebook::assign(const JHUFF_TBL& table, bool is_dc) {
  const bool known = std::exchange(assigned_, true) && is_dc == is_dc_ &&
                     std::ranges::equal(table.bits, table_.bits) &&
                     std::ranges::equal(table.huffval, table_.huffval);
  if (known) return false;
  table_ = table;
  is_dc_ = is_dc;
  int word = 0;
  int symbol = 0;
  for (unsigned length = 1; length <= kLongestCode; ++length, word *= 2) {
    offsets_[length - 1] = symbol - word;
    word += table.bits[length];
    symbol += table.bits[length];
    ends_[length - 1] = word << (kLongestCode - length);
  }
  return true;
}

std::optional<Code> Codebook::search(std::uint64_t window) const {
  const auto top = static_cast<std::int32_t>(window >> (64 - kLongestCode));
  unsigned length = 1;
  for (const std::int32_t end : ends_) length += top >= end ? 1 : 0;
  if (length > kLongestCode) return std::nullopt;
  const auto word = static_cast<unsigned>(window >> (64 - length));
  return Code{word, length, table_.huffval[word + offsets_[length - 1]], is_dc_};
}

}  // namespace feedline::io::huffman
