#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <bit>

#include "feedline/io/internal/formats.h"
#include "files/buffered_input.h"
#include "formats/bytes.h"
#include "formats/example.h"

namespace feedline::io {
namespace {

static_assert(std::endian::native == std::endian::little);

// A record is its length, the length's checksum, its data and the data's checksum.
constexpr std::size_t kLengthSize = 8;
constexpr std::size_t kChecksumSize = 4;
constexpr std::size_t kHeaderSize = kLengthSize + kChecksumSize;

/// Whether `bytes` end in the masked CRC-32C of what comes before.
bool is_intact(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  while (bytes.size() > kChecksumSize) {
    const auto size = std::min<std::size_t>(bytes.size() - kChecksumSize, 1U << 30U);
    crc = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
                      static_cast<int>(size), crc);
    bytes.remove_prefix(size);
  }
  return std::rotr(~crc, 15) + 0xa282ead8U == number_at<std::uint32_t>(bytes);
}

/// A record's length may look like a compressor's signature, so its checksum is tested first.
Compression detect(std::string_view head) {
  if (head.size() >= kHeaderSize && is_intact(head.substr(0, kHeaderSize))) {
    return Compression::kNone;
  }
  const bool zlib = head.size() >= 2 && head[0] == 0x78 &&
                    (0x7800 + static_cast<unsigned char>(head[1])) % 31 == 0;
  return zlib ? Compression::kZlib : compression_of(head);
}

class TFRecordReader final : public RecordReader {
 public:
  TFRecordReader(const FileInfo& file, const TFRecordOptions& options)
      : input_(file, {.detect = detect}), limit_(options.max_record_bytes) {}

  void seek(RecordPosition position) override { next_ = position; }

  std::optional<Record> next() override {
    if (!input_.skip_to(next_.offset)) cut();
    if (!input_.require(1)) return std::nullopt;
    if (!input_.require(kHeaderSize)) cut();
    if (!is_intact(input_.window().substr(0, kHeaderSize))) {
      throw DataError(
          "the record's length has a wrong checksum: the file is damaged, or no TFRecord");
    }
    // No file is as long as the cap, which keeps the sums from wrapping.
    const std::uint64_t size =
        std::min(number_at<std::uint64_t>(input_.window()), std::uint64_t{1} << 62U);
    input_.drop(kHeaderSize);
    Record record{.number = next_.count + 1};
    record.end = {record.number, input_.offset() + size + kChecksumSize};
    if (size > limit_) {
      record.error = std::make_exception_ptr(too_large("the record", limit_));
    } else {
      if (!input_.require(size + kChecksumSize)) cut();
      record.bytes = input_.take(size + kChecksumSize);
    }
    next_ = record.end;
    return record;
  }

  std::string place() const override { return fmt::format("record {}", next_.count + 1); }

  Value parse(const Record& record) const override {
    const std::string_view bytes = record.bytes.view();
    if (!is_intact(bytes)) throw DataError("the record's data has a wrong checksum");
    return parse_example(bytes.substr(0, bytes.size() - kChecksumSize), SampleBudget(limit_));
  }

 private:
  [[noreturn]] static void cut() {
    throw DataError("the file ends inside a record: it is cut short");
  }

  BufferedInput input_;
  std::uint64_t limit_;
  RecordPosition next_;
};

}  // namespace

RecordReaderPtr read_tfrecord(const FileInfo& file, const TFRecordOptions& options) {
  return std::make_unique<TFRecordReader>(file, options);
}

}  // namespace feedline::io
