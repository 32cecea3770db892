#include "files/megatron.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "feedline/io/internal/mapped_files.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/token_formats.h"
#include "feedline/pipes/file_sources.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"
#include "operators/collating/promotion.h"
#include "operators/integers.h"

namespace feedline {
namespace {

using namespace engine;

bool is_half_of_pair(std::string_view path) {
  return path.ends_with(".bin") || path.ends_with(".idx");
}

std::string other_name(const std::string& half) {
  return half.substr(0, half.size() - 3) + (half.ends_with(".idx") ? "bin" : "idx");
}

/// A prefix, which may have wildcards and braces too, stands for its .idx.
std::vector<io::FileInfo> find_halves(const std::string& pattern) {
  try {
    return io::find_files({pattern}, {"bin", "idx"});
  } catch (const std::invalid_argument&) {
    if (pattern.empty() || is_half_of_pair(pattern)) throw;
    for (const char* extension : {".idx", ".bin"}) {
      try {
        return io::find_files({pattern + extension});
      } catch (const std::invalid_argument&) {
        // The first error names the path as the user wrote it.
      }
    }
    throw;
  }
}

/// Each pair's .idx and then its .bin. A pair comes once for each pattern that finds it, except
/// that a list may name both of its files.
std::vector<io::FileInfo> find_pairs(const Paths& paths) {
  if (paths.patterns.empty()) throw std::invalid_argument("the list of paths is empty");
  std::vector<io::FileInfo> pairs;
  std::unordered_multiset<std::string> implied;
  std::vector<io::FileInfo> halves;
  for (const std::string& pattern : paths.patterns) {
    std::ranges::move(find_halves(pattern), std::back_inserter(halves));
  }
  const auto others = other_halves(halves);
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const io::FileInfo& half = halves[i];
    if (const auto known = implied.find(half.path); known != implied.end()) {
      implied.erase(known);
      continue;
    }
    const bool is_index = half.path.ends_with(".idx");
    const char* missing = is_index ? ".bin" : ".idx";
    const std::optional<io::FileInfo>& other = others[i];
    if (!other) {
      throw DataError(fmt::format("there is no {} beside the file{}", missing,
                                  is_index ? "" : ". TokenFile reads tokens without an index"),
                      half.name);
    }
    implied.insert(other->path);
    pairs.push_back(is_index ? half : *other);
    pairs.push_back(is_index ? *other : half);
  }
  return pairs;
}

/// Megatron can store ids as floats. One that is no whole number is no token.
Tensor whole_tokens(const Tensor& floats) {
  const Tensor wide =
      floats.dtype() == DType::kFloat64 ? floats : promoted(floats, DType::kFloat64);
  Tensor tokens = Tensor::empty(DType::kInt64, floats.shape());
  std::ranges::transform(wide.values<double>(), tokens.data<std::int64_t>(), [](double number) {
    if (std::trunc(number) != number || std::abs(number) >= 0x1p63) {
      throw DataError(fmt::format("the document holds {}, which is no token", number));
    }
    return static_cast<std::int64_t>(number);
  });
  return tokens;
}

Tensor read_tokens(const io::File& bin, const io::TokenRun& run) {
  const bool whole = is_whole(run.dtype);
  const Tensor out =
      Tensor::empty(whole ? DType::kInt64 : run.dtype, {static_cast<std::int64_t>(run.count)});
  const std::size_t size = run.count * item_size(run.dtype);
  if (size > 0) {
    bin.visit(run.offset, size, [&](const std::byte* in) {
      if (whole) return widen(run.dtype, in, out.values<std::int64_t>());
      std::memcpy(out.storage().data(), in, size);
    });
  }
  return whole ? out : whole_tokens(out);
}

class MegatronDocuments final : public IndexedSource, public Describing {
 public:
  MegatronDocuments(std::vector<io::FileInfo> pairs, std::vector<io::MegatronIndex> indexes,
                    const std::vector<std::uint64_t>& counts)
      : IndexedSource({.name = "Megatron",
                       .relation = Relation::kSource,
                       .signature = "Megatron",
                       .data = fingerprint(pairs),
                       .kind = reading(bins_of(pairs))},
                      counts),
        pairs_(std::move(pairs)),
        indexes_(std::move(indexes)) {}

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("{}, document {}", pairs_.at(bin_of(origin.file)).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    // One pass over the indexes and one over the tokens, so that a change of either file is
    // noticed.
    const io::MappedFiles::Use maps(maps_);
    std::vector<io::TokenRun> runs(samples.size());
    read_from_files(
        context, samples, [&](std::uint32_t pair) { return maps.open(bin_of(pair) - 1); },
        [&](std::size_t i, const io::File& idx) {
          runs[i] = indexes_[samples[i].origin.file].find(idx, samples[i].origin.record);
          return Value();
        });
    read_from_files(
        context, samples, [&](std::uint32_t pair) { return maps.open(bin_of(pair)); },
        [&](std::size_t i, const io::File& bin) { return Value(read_tokens(bin, runs[i])); });
  }

 private:
  static std::size_t bin_of(std::size_t pair) { return 2 * pair + 1; }
  static std::vector<io::FileInfo> bins_of(const std::vector<io::FileInfo>& pairs) {
    std::vector<io::FileInfo> bins(pairs.size() / 2);
    for (std::size_t pair = 0; pair < bins.size(); ++pair) bins[pair] = pairs[bin_of(pair)];
    return bins;
  }

  std::vector<io::FileInfo> pairs_;
  io::MappedFiles maps_{pairs_};
  std::vector<io::MegatronIndex> indexes_;
};

}  // namespace

std::vector<std::optional<io::FileInfo>> engine::other_halves(
    std::span<const io::FileInfo> halves) {
  std::unordered_map<std::string_view, const io::FileInfo*> given;
  for (const io::FileInfo& half : halves) {
    if (!is_half_of_pair(half.path)) {
      throw DataError("the file is neither the .bin nor the .idx of a Megatron pair", half.name);
    }
    given[half.path] = &half;
  }
  std::vector<std::string> paths;
  for (const io::FileInfo& half : halves) {
    if (!given.contains(other_name(half.path))) paths.push_back(other_name(half.path));
  }
  const std::vector<std::optional<io::FileInfo>> found = io::look_up_all(paths);

  std::vector<std::optional<io::FileInfo>> others;
  auto next = found.begin();
  for (const io::FileInfo& half : halves) {
    const auto known = given.find(other_name(half.path));
    auto& other = others.emplace_back(known != given.end() ? *known->second : *next++);
    if (other && other->folder) other.reset();
    if (other)
      other->name = half.name.substr(0, half.name.size() - 3) +
                    other_name(half.path).substr(half.path.size() - 3);
  }
  return others;
}

Pipe megatron(const Paths& paths) {
  std::vector<io::FileInfo> pairs = find_pairs(paths);
  std::vector<io::MegatronIndex> indexes;
  std::vector<std::uint64_t> counts;
  const auto read = [&](std::size_t pair) {
    return inspect(pairs[2 * pair], [&](const io::File& idx) {
      return io::MegatronIndex(idx, pairs[2 * pair].size, pairs[2 * pair + 1].size);
    });
  };
  io::for_each_overlapped(pairs.size() / 2, read, [&](std::size_t /*pair*/, const auto& index) {
    indexes.push_back(index);
    counts.push_back(index.documents());
  });
  return Pipe(std::make_shared<MegatronDocuments>(std::move(pairs), std::move(indexes), counts));
}

}  // namespace feedline
