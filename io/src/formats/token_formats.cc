#include "feedline/io/internal/token_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "feedline/core/errors.h"
#include "formats/bytes.h"

namespace feedline::io {
namespace {

constexpr std::string_view kMegatronMagic{"MMIDIDX\0\0", 9};
/// Of the older format, which `--dataset-impl lazy` and `cached` wrote.
constexpr std::string_view kLazyMegatronMagic{"TNTIDX\0\0", 8};
/// The magic, a version, the type's code, and the numbers of sequences and of marks.
constexpr std::size_t kMegatronHeaderSize = 9 + 8 + 1 + 8 + 8;

template <class T>
std::vector<T> entries_at(const File& file, std::uint64_t offset, std::uint64_t count) {
  std::vector<T> entries(count);
  if (count == 0) return entries;
  file.visit(offset, count * sizeof(T),
             [&](const std::byte* in) { std::memcpy(entries.data(), in, count * sizeof(T)); });
  return entries;
}

template <class T>
T entry_at(const File& file, std::uint64_t table, std::uint64_t index) {
  return entries_at<T>(file, table + index * sizeof(T), 1)[0];
}

DType megatron_dtype(std::uint8_t code) {
  // The last two are fairseq's, where the format comes from.
  constexpr std::array kByCode{DType::kUInt8,  DType::kInt8,    DType::kInt16,   DType::kInt32,
                               DType::kInt64,  DType::kFloat64, DType::kFloat32, DType::kUInt16,
                               DType::kUInt32, DType::kUInt64};
  if (code < 1 || code > kByCode.size()) {
    throw DataError(fmt::format("the index is damaged: {} is the code of no dtype", code));
  }
  return kByCode[code - 1];
}

}  // namespace

std::optional<TokenRun> llmc_tokens(std::string_view head, std::uint64_t size) {
  // The header is 256 int32: a date as its magic, a version, and the number of tokens.
  constexpr std::uint64_t kHeaderSize = 1024;
  constexpr std::int32_t kGpt2 = 20240520;
  constexpr std::int32_t kLlama3 = 20240801;
  constexpr std::int32_t kEvaluation = 20240522;
  if (head.size() < 12) return std::nullopt;
  const auto magic = number_at<std::int32_t>(head, 0);
  const auto version = number_at<std::int32_t>(head, 4);
  if (magic == kEvaluation && version == 1) {
    throw DataError("the file holds llm.c's questions for an evaluation, not a run of tokens");
  }
  if (magic != kGpt2 && magic != kLlama3) return std::nullopt;
  if (version != 1 && version != 7) {
    throw DataError(fmt::format(
        "the file has llm.c's header in version {}, but only versions 1 and 7 are known", version));
  }
  const TokenRun run{version == 1 ? DType::kUInt16 : DType::kUInt32, kHeaderSize,
                     number_at<std::uint32_t>(head, 8)};
  if (const std::uint64_t expected = run.offset + run.count * item_size(run.dtype);
      size != expected) {
    throw DataError(fmt::format(
        "llm.c's header announces {} {} tokens, which makes {} bytes, but the file has {}{}",
        run.count, name_of(run.dtype), expected, size, size < expected ? ": it is cut short" : ""));
  }
  return run;
}

bool is_megatron_index(std::string_view head) {
  return head.starts_with(kMegatronMagic) || head.starts_with(kLazyMegatronMagic);
}

MegatronIndex::MegatronIndex(const File& idx, std::uint64_t idx_size, std::uint64_t bin_size)
    : bin_size_(bin_size) {
  const std::string head =
      read_bytes(idx, 0, std::min<std::uint64_t>(idx_size, kMegatronHeaderSize));
  if (head.starts_with(kLazyMegatronMagic)) {
    throw DataError(
        "the index has Megatron's retired lazy format. Write it with --dataset-impl mmap, or read "
        "the .bin with TokenFile");
  }
  if (!head.starts_with(kMegatronMagic)) {
    throw DataError("the file is no Megatron index: it does not start with MMIDIDX");
  }
  if (head.size() < kMegatronHeaderSize) throw DataError("the index is cut short in its header");
  if (const auto version = number_at<std::uint64_t>(head, 9); version != 1) {
    throw DataError(fmt::format("the index has version {}, but only version 1 is known", version));
  }
  dtype_ = megatron_dtype(number_at<std::uint8_t>(head, 17));
  sequences_ = number_at<std::uint64_t>(head, 18);
  marks_ = number_at<std::uint64_t>(head, 26);

  // A multimodal index ends with one more byte for each sequence.
  const std::uint64_t size = marks_at() + marks_ * 8;
  if (sequences_ > idx_size / 12 || marks_ > idx_size / 8 ||
      (idx_size != size && idx_size != size + sequences_)) {
    throw DataError(fmt::format(
        "the index is cut short or damaged: {} bytes do not fit its {} sequences in {} documents",
        idx_size, sequences_, std::max<std::uint64_t>(marks_, 1) - 1));
  }
  if (marks_ > 0 &&
      (entry_at<std::uint64_t>(idx, marks_at(), 0) != 0 ||
       (marks_ > 1 && entry_at<std::uint64_t>(idx, marks_at(), marks_ - 1) != sequences_))) {
    throw DataError("the index is damaged: its documents do not cover its sequences");
  }

  std::uint64_t last_start = 0;
  std::uint64_t last_size = 0;
  if (sequences_ > 0) {
    if (entry_at<std::uint64_t>(idx, starts_at(), 0) != 0) {
      throw DataError("the index is damaged: its first sequence does not start at byte 0");
    }
    last_start = entry_at<std::uint64_t>(idx, starts_at(), sequences_ - 1);
    last_size = entry_at<std::uint32_t>(idx, kMegatronHeaderSize, sequences_ - 1);
  }
  const auto end_as = [&](DType dtype) { return last_start + last_size * item_size(dtype); };
  // Versions and forks of Megatron disagree on which of the two codes means which float.
  if (dtype_ >= DType::kFloat32 && end_as(dtype_) != bin_size) {
    const DType other = dtype_ == DType::kFloat32 ? DType::kFloat64 : DType::kFloat32;
    if (end_as(other) == bin_size) dtype_ = other;
  }
  if (last_start > bin_size || end_as(dtype_) != bin_size) {
    throw DataError(fmt::format(
        "the index describes {} bytes of {} tokens, but the .bin has {}: that is cut short, or "
        "belongs to another index",
        end_as(dtype_), name_of(dtype_), bin_size));
  }
}

std::uint64_t MegatronIndex::starts_at() const noexcept {
  return kMegatronHeaderSize + sequences_ * 4;
}

std::uint64_t MegatronIndex::marks_at() const noexcept { return starts_at() + sequences_ * 8; }

TokenRun MegatronIndex::find(const File& idx, std::uint64_t document) const {
  const std::vector marks = marks_ > 1
                                ? entries_at<std::uint64_t>(idx, marks_at() + document * 8, 2)
                                : std::vector{document, document + 1};
  const std::uint64_t first = marks[0];
  const std::uint64_t end = marks[1];
  if (first > end || end > sequences_) {
    throw DataError(
        fmt::format("the index is damaged: it gives the document sequences {} to {} of {}", first,
                    end, sequences_));
  }
  // Sequences lie back to back, so each size must lead to the next start.
  const auto sizes = entries_at<std::int32_t>(idx, kMegatronHeaderSize + first * 4, end - first);
  auto starts = entries_at<std::uint64_t>(idx, starts_at() + first * 8,
                                          std::min(end + 1, sequences_) - first);
  if (end == sequences_) starts.push_back(bin_size_);
  const std::size_t width = item_size(dtype_);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < 0 || starts[i] > bin_size_ || starts[i + 1] > bin_size_ ||
        starts[i] + static_cast<std::uint64_t>(sizes[i]) * width != starts[i + 1]) {
      throw DataError(fmt::format(
          "the index is damaged: sequence {} has {} tokens from byte {} on, which does not lead to "
          "byte {} of a .bin of {} bytes",
          first + i, sizes[i], starts[i], starts[i + 1], bin_size_));
    }
  }
  return {dtype_, std::min(starts.front(), bin_size_), (starts.back() - starts.front()) / width};
}

}  // namespace feedline::io
