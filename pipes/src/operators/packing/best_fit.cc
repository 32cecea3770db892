#include "operators/packing/best_fit.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace feedline::engine {

std::vector<Excerpts> best_fit(const std::vector<std::uint64_t>& sizes, std::uint64_t seq_len) {
  std::vector<Excerpts> rows;
  Excerpts rests;
  for (std::size_t document = 0; document < sizes.size(); ++document) {
    std::uint64_t first = 0;
    for (; sizes[document] - first >= seq_len; first += seq_len) {
      rows.push_back({{document, first, seq_len}});
    }
    if (first < sizes[document]) rests.push_back({document, first, sizes[document] - first});
  }

  std::ranges::stable_sort(rests, std::greater{}, &Excerpt::size);
  std::set<std::pair<std::uint64_t, std::size_t>> open;  // a row's room, and its number
  for (const Excerpt& rest : rests) {
    auto tightest = open.lower_bound({rest.size, 0});
    if (tightest == open.end()) {
      tightest = open.emplace(seq_len, rows.size()).first;
      rows.emplace_back();
    }
    auto entry = open.extract(tightest);
    auto& [room, row] = entry.value();
    rows[row].push_back(rest);
    room -= rest.size;
    if (room > 0) open.insert(std::move(entry));
  }

  for (Excerpts& row : rows) std::ranges::sort(row, {}, &Excerpt::document);
  std::ranges::sort(rows, {},
                    [](const Excerpts& row) { return std::pair(row[0].document, row[0].first); });
  return rows;
}

}  // namespace feedline::engine
