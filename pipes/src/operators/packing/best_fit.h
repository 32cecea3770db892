#pragma once

#include <cstdint>
#include <vector>

namespace feedline::engine {

/// A run of one document's tokens.
struct Excerpt {
  std::size_t document = 0;
  std::uint64_t first = 0;
  std::uint64_t size = 0;
};

using Excerpts = std::vector<Excerpt>;

/// Arranges documents of these `sizes` in few rows of `seq_len`. A longer one is cut into full rows
/// and a rest. Then each rest, longest first, goes to the fullest row with room for it. A row's
/// pieces are in the documents' order, and so are the rows, by their first piece.
std::vector<Excerpts> best_fit(const std::vector<std::uint64_t>& sizes, std::uint64_t seq_len);

}  // namespace feedline::engine
