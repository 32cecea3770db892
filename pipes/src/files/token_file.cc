#include <fmt/core.h>

#include "feedline/io/internal/mapped_files.h"
#include "feedline/io/internal/npy.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/file_sources.h"
#include "files/checks.h"
#include "files/file_runs.h"
#include "files/fingerprint.h"
#include "operators/integers.h"

namespace feedline {
namespace {

using namespace engine;

/// Where the tokens start: at 0, or after the header of a .npy file.
std::uint64_t first_token(const io::FileInfo& info, DType dtype) {
  const std::string head = head_of(info);
  // Two tokens may well look like gzip's short mark, so there the name must say so too.
  const io::Compression compression = io::compression_of(head);
  if (compression == io::Compression::kGzip
          ? io::is_compressor_extension(io::extension_of(info.name))
          : compression != io::Compression::kNone) {
    throw DataError("the file is compressed, which rules out random access; unpack it", info.name);
  }
  if (!io::is_npy(head)) return 0;
  return inspect(info, [&](const io::File& file) {
    const io::NpyHeader header = io::read_npy_header(file, info.size);
    if (header.string_length) throw DataError("the array holds strings, not tokens");
    if (header.spec.dtype != dtype || header.big_endian || header.fortran_order) {
      throw DataError(fmt::format("the array, of {}, is no little-endian, row-major array of {}",
                                  name_of(header.spec.dtype), name_of(dtype)));
    }
    return header.data_offset;
  });
}

class TokenWindows final : public IndexedSource, public Describing {
 public:
  TokenWindows(const std::vector<io::FileInfo>& files, const std::vector<std::uint64_t>& counts,
               std::vector<std::uint64_t> offsets, DType dtype, std::int64_t seq_len)
      : IndexedSource({.name = "TokenFile",
                       .relation = Relation::kSource,
                       .signature = fmt::format("TokenFile({}, {})", name_of(dtype), seq_len),
                       .data = fingerprint(files),
                       .kind = reading(files, TensorSpec{DType::kInt64, {seq_len}})},
                      counts),
        files_(files),
        offsets_(std::move(offsets)),
        dtype_(dtype),
        seq_len_(seq_len),
        window_bytes_(item_size(dtype) * static_cast<std::size_t>(seq_len)) {}

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return fmt::format("{}, window {}", files_.at(origin.file).name, origin.record);
  }

  void fill(const TaskContext& context, const Refs& /*refs*/, Samples& samples) const override {
    std::vector<OutputSlot> slots = context.slots(samples.size());
    const auto open = [&](std::uint32_t file) { return maps_.open(file); };
    read_from_files(context, samples, open, [&](std::size_t i, const io::File& file) {
      if (i + 1 < samples.size() && samples[i + 1].origin.file == samples[i].origin.file) {
        file.expect(offset_of(samples[i + 1].origin), window_bytes_);
      }
      Tensor window =
          slots.empty() ? Tensor::empty(DType::kInt64, {seq_len_}) : std::move(slots[i].tensor);
      const std::span<std::int64_t> out = window.values<std::int64_t>();
      file.visit(offset_of(samples[i].origin), window_bytes_,
                 [this, &out](const std::byte* tokens) { widen(dtype_, tokens, out); });
      return Value(std::move(window));
    });
  }

 private:
  std::uint64_t offset_of(const Origin& origin) const {
    return offsets_[origin.file] + origin.record * window_bytes_;
  }

  std::vector<io::FileInfo> files_;
  io::MappedFiles maps_{files_};
  std::vector<std::uint64_t> offsets_;
  DType dtype_;
  std::int64_t seq_len_;
  std::size_t window_bytes_;
};

}  // namespace

Pipe token_file(const Paths& paths, DType dtype, std::int64_t seq_len) {
  if (seq_len < 1) {
    throw std::invalid_argument(fmt::format("seq_len must be at least 1, not {}", seq_len));
  }
  if (!is_whole(dtype) || dtype == DType::kBool) {
    throw std::invalid_argument(fmt::format("tokens are integers, not {}", name_of(dtype)));
  }
  const std::vector<io::FileInfo> files = io::find_files(paths.patterns, {"bin", "npy"});
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> counts;
  for (const io::FileInfo& file : files) {
    const std::uint64_t bytes = file.size - offsets.emplace_back(first_token(file, dtype));
    if (bytes % item_size(dtype) != 0) {
      throw DataError(
          fmt::format("{} bytes are no whole number of {} tokens: the file is cut short, "
                      "or dtype is wrong",
                      bytes, name_of(dtype)),
          file.name);
    }
    counts.push_back(bytes / item_size(dtype) / static_cast<std::uint64_t>(seq_len));
  }
  return Pipe(std::make_shared<TokenWindows>(files, counts, std::move(offsets), dtype, seq_len));
}

}  // namespace feedline
