#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "feedline/io/internal/mapped_files.h"
#include "feedline/io/internal/npy.h"
#include "feedline/io/internal/overlap.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/token_formats.h"
#include "feedline/pipes/file_sources.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"
#include "files/megatron.h"
#include "operators/integers.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// One file's tokens.
struct TokenSpan {
  std::uint64_t offset = 0;
  /// Whether `offset` was found in llm.c's header, which the first release took for tokens.
  bool is_llmc = false;
};

struct Windowing {
  DType dtype;
  std::uint64_t seq_len;
  std::uint64_t stride;
  std::uint64_t offset;
};

void expect_dtype(DType found, DType given, const char* source) {
  if (found == given) return;
  throw DataError(fmt::format("{} says that the tokens are {}, but dtype is {}", source,
                              name_of(found), name_of(given)));
}

/// A pattern may find Megatron's indexes along with their tokens.
std::vector<io::FileInfo> find_token_files(const Paths& paths) {
  std::vector<io::FileInfo> files = io::find_files(paths.patterns, {"bin", "npy"});
  std::unordered_set<std::string> indexes;
  for (const io::FileInfo& file : files) {
    if (file.path.ends_with(".bin"))
      indexes.insert(file.path.substr(0, file.path.size() - 3) + "idx");
  }
  std::erase_if(files, [&](const io::FileInfo& file) { return indexes.contains(file.path); });
  return files;
}

/// Tokens of another width would be read without complaint, so a local index has the last word.
void check_against_index(const io::FileInfo& bin, DType dtype) {
  if (!bin.path.ends_with(".bin") || io::is_url(bin.path)) return;
  const auto idx = other_halves({&bin, 1}).front();
  if (!idx) return;
  DType indexed = dtype;
  try {
    indexed = io::MegatronIndex(*io::open_file(*idx), idx->size, bin.size).dtype();
  } catch (const DataError&) {
    // It is not this file's index, and the tokens need none.
  }
  if (item_size(indexed) != item_size(dtype) || !is_whole(indexed)) {
    expect_dtype(indexed, dtype, "the .idx beside the file");
  }
}

/// Where the file's own header ends, if it has one.
TokenSpan after_header(const io::FileInfo& info, DType dtype) {
  const std::string head = head_of(info);
  return inspect(info, [&](const io::File& file) -> TokenSpan {
    // Two tokens may well look like gzip's short mark, so there the name must say so too.
    const io::Compression compression = io::compression_of(head);
    if (compression == io::Compression::kGzip
            ? io::is_compressor_extension(io::extension_of(info.name))
            : compression != io::Compression::kNone) {
      throw DataError("the file is compressed, which rules out random access; unpack it");
    }
    if (io::is_megatron_index(head) || io::extension_of(info.name) == "idx") {
      throw DataError(
          "the file is an index, not tokens. Read the pair with Megatron, or name only the .bin");
    }
    if (const auto run = io::llmc_tokens(head, info.size)) {
      expect_dtype(run->dtype, dtype, "llm.c's header");
      return {run->offset, true};
    }
    check_against_index(info, dtype);
    if (!io::is_npy(head)) return {};
    const io::NpyHeader header = io::read_npy_header(file, info.size);
    if (header.string_length) throw DataError("the array holds strings, not tokens");
    if (header.spec.dtype != dtype || header.big_endian || header.fortran_order) {
      throw DataError(fmt::format("the array, of {}, is no little-endian, row-major array of {}",
                                  name_of(header.spec.dtype), name_of(dtype)));
    }
    return {header.data_offset};
  });
}

TokenSpan tokens_of(const io::FileInfo& file, const Windowing& windows) {
  TokenSpan span = after_header(file, windows.dtype);
  if (windows.offset > 0) {
    if (windows.offset < span.offset || windows.offset > file.size) {
      throw DataError(fmt::format("offset={} lies outside the tokens, which are bytes {} to {}",
                                  windows.offset, span.offset, file.size),
                      file.name);
    }
    span = {windows.offset};
  }
  if (const std::uint64_t bytes = file.size - span.offset; bytes % item_size(windows.dtype) != 0) {
    throw DataError(
        fmt::format("{} bytes are no whole number of {} tokens: the file is cut short, "
                    "or dtype{} is wrong",
                    bytes, name_of(windows.dtype), windows.offset > 0 ? " or offset" : ""),
        file.name);
  }
  return span;
}

std::vector<std::uint64_t> count_windows(const std::vector<io::FileInfo>& files,
                                         const std::vector<TokenSpan>& spans,
                                         const Windowing& windows) {
  std::vector<std::uint64_t> counts;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::uint64_t tokens = (files[i].size - spans[i].offset) / item_size(windows.dtype);
    counts.push_back(tokens < windows.seq_len ? 0
                                              : (tokens - windows.seq_len) / windows.stride + 1);
  }
  return counts;
}

std::string signature_of(const Windowing& windows, const std::vector<TokenSpan>& spans) {
  std::string text = fmt::format("TokenFile({}, {}", name_of(windows.dtype), windows.seq_len);
  if (windows.stride != windows.seq_len) text += fmt::format(", stride {}", windows.stride);
  if (windows.offset > 0) text += fmt::format(", offset {}", windows.offset);
  return text + (std::ranges::any_of(spans, &TokenSpan::is_llmc) ? ", llm.c)" : ")");
}

class TokenWindows final : public IndexedSource, public Describing, public Revised {
 public:
  TokenWindows(const std::vector<io::FileInfo>& files, const std::vector<TokenSpan>& spans,
               const Windowing& windows)
      : IndexedSource(
            {.name = "TokenFile",
             .relation = Relation::kSource,
             .signature = signature_of(windows, spans),
             .data = fingerprint(files),
             .kind = reading(
                 files, TensorSpec{DType::kInt64, {static_cast<std::int64_t>(windows.seq_len)}})},
            count_windows(files, spans, windows)),
        files_(files),
        spans_(spans),
        windows_(windows),
        window_bytes_(item_size(windows.dtype) * windows.seq_len) {}

  NodePtr as_first_released() const override {
    if (std::ranges::none_of(spans_, &TokenSpan::is_llmc)) return nullptr;
    std::vector<TokenSpan> spans = spans_;
    std::ranges::replace_if(spans, &TokenSpan::is_llmc, TokenSpan{});
    return std::make_shared<TokenWindows>(files_, spans, windows_);
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("{}, window {}", files_.at(origin.file).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    std::vector<OutputSlot> slots = context.slots(samples.size());
    const io::MappedFiles::Use maps(maps_);
    const auto open = [&](std::uint32_t file) { return maps.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      if (i + 1 < samples.size()) {
        const Origin& next = samples[i + 1].origin;
        next.file == samples[i].origin.file
            ? file.expect(offset_of(next), window_bytes_)
            : maps.expect(next.file, offset_of(next), window_bytes_);
      }
      Tensor window = slots.empty() ? Tensor::empty(DType::kInt64,
                                                    {static_cast<std::int64_t>(windows_.seq_len)})
                                    : std::move(slots[i].tensor);
      const std::span<std::int64_t> out = window.values<std::int64_t>();
      file.visit(offset_of(samples[i].origin), window_bytes_,
                 [this, &out](const std::byte* tokens) { widen(windows_.dtype, tokens, out); });
      return Value(std::move(window));
    });
  }

 private:
  std::uint64_t offset_of(const Origin& origin) const {
    return spans_[origin.file].offset + origin.record * windows_.stride * item_size(windows_.dtype);
  }

  std::vector<io::FileInfo> files_;
  io::MappedFiles maps_{files_};
  std::vector<TokenSpan> spans_;
  Windowing windows_;
  std::size_t window_bytes_;
};

}  // namespace

Pipe token_file(const Paths& paths, DType dtype, std::int64_t seq_len,
                const TokenFileOptions& options) {
  const Windowing windows{dtype, at_least(1, seq_len, "seq_len"),
                          at_least(1, options.stride.value_or(seq_len), "stride"),
                          at_least(0, options.offset, "offset")};
  if (!is_whole(dtype) || dtype == DType::kBool) {
    throw std::invalid_argument(fmt::format("tokens are integers, not {}", name_of(dtype)));
  }
  const std::vector<io::FileInfo> files = find_token_files(paths);
  const std::vector<TokenSpan> spans = io::read_overlapped(
      files, [&](const io::FileInfo& file) { return tokens_of(file, windows); });
  return Pipe(std::make_shared<TokenWindows>(files, spans, windows));
}

}  // namespace feedline
