// CSV, lines of text, lines of JSON and JSON arrays, in any encoding.

#include "feedline/core/internal/json_parser.h"
#include "feedline/io/internal/compression.h"
#include "feedline/io/internal/formats.h"
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "index/text_scan.h"

namespace feedline::fuzz {
namespace {

using namespace std::string_literals;

constexpr std::uint8_t kShortLimit = 0x40;

/// With this option, a tilde grows until what follows it meets the end of the reader's first chunk.
constexpr std::uint8_t kStretch = 0x80;

io::FileInfo text_file(std::string_view input, std::uint8_t choice) {
  constexpr std::size_t kChunk = std::size_t{256} << 10U;
  std::string text(input);
  const std::size_t tilde = text.find('~');
  if ((choice & kStretch) != 0 && tilde < kChunk / 2) text.insert(tilde, kChunk - tilde - 8, '~');
  return file_of(text);
}

std::uint64_t limit_for(std::uint8_t choice) {
  return (choice & kShortLimit) != 0 ? 24 : io::kDefaultMaxRecordBytes;
}

bool is_plain(std::string_view input) {
  return io::compression_of(input) == io::Compression::kNone;
}

void require_pieces_agree(const io::FileInfo& file, const io::TextFormat& format) {
  const auto scan = [&](std::uint64_t piece_size) -> std::string {
    io::ExtentWriter extents;
    try {
      const io::TextFacts facts = io::scan_text(
          file, format, piece_size, [&](const io::TextExtent& extent) { extents.add(extent); });
      return extents.row().bytes() + facts.problem + facts.place;
    } catch (const DataError& error) {
      return error.what();
    }
  };
  require(scan(file.size / 3 + 1) == scan(file.size + 1), "pieces do not change an index");
}

bool run_csv(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  io::CsvOptions options{.quoting = (choice & 1U) == 0, .max_record_bytes = limit_for(choice)};
  if ((choice & 2U) != 0) options.delimiter = ',';
  if ((choice & 4U) != 0) options.skip_lines = 1;
  if ((choice & 8U) != 0) options.fieldnames = {"x", "y"};
  if ((choice & 16U) != 0) options.encoding = "latin1";
  if ((choice & 32U) != 0) options.dtypes = {{"x", DType::kFloat16}, {"y", DType::kUInt8}};
  const io::FileInfo file = text_file(input, choice);
  if (is_plain(input)) require_pieces_agree(file, io::text_format(options));
  return read_records([&] { return io::read_csv(file, options); }).clean;
}

Seeds csv_seeds() {
  return {"\0x,y\n1,2\n3,4\n"s,
          "\0\xef\xbb\xbfname;text\r\n1;\"x;\"\"y\"\"\r\nz\"\r\n2;\xc3\xa9\r\n;\r\n"s,
          "\0The title\n\nx\ty\tz\n1\t2\t3\n4\t5\t6\n7\t8\t9"s,
          "\0sep=|\nx|y|\n1|2|\n"s,
          "\0\xff\xfex\0,\0y\0\n\0\x31\0,\0\x32\0\n\0"s,
          "\x22x,y\n-1.5e2,7\n,+255.0\n",
          "\1x,y\r\"1,2\r3,4\r",
          "\x1etitle\n1,\xe9\n3,4\n",
          "\x82x,y\n1,\"~\r\n\"\"\"\r\n3,4\r\n5,6\r\n"};
}

bool run_lines(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  const io::FileInfo file = text_file(input, choice);
  const io::TextLinesOptions text{.keep_blank_lines = (choice & 2U) != 0,
                                  .encoding = (choice & 4U) != 0 ? "shift_jis" : "",
                                  .max_record_bytes = limit_for(choice)};
  io::JsonLinesOptions json{.max_record_bytes = limit_for(choice)};
  if ((choice & 2U) != 0) json.columns = {"a"};
  if ((choice & 4U) != 0) json.max_depth = 3;
  const auto open = [&] {
    return (choice & 1U) != 0 ? io::read_json_lines(file, json) : io::read_text_lines(file, text);
  };
  if (is_plain(input)) {
    require_pieces_agree(file, (choice & 1U) != 0 ? io::text_format(json) : io::text_format(text));
  }
  return read_records(open).clean;
}

Seeds lines_seeds() {
  return {"\0one\r\n\n\xef\xbb\xbftwo \xe2\x82\xac\nthree"s,
          "\2one\r\rtwo\r",
          "\4\x82\xa0\n\x82\xa2\n",
          "\0\0\0\xfe\xff\0\0\0x\0\0\0\n"s,
          "\0\x1f\x8b\x08\0\0\0\0\0\0\x03\x33\x07\0\x82\x4a\xbf\x6a\x01\0\0\0"s,
          "\x80one\n~\xe2\x82\xac\r\ntwo\r\nthree\r\n",
          "\1{\"a\":[1,-2.5e3,null,true],\"b\":{\"c\":\"\\u00e9\\ud83d\\ude00\\n\"}}\n7\n\"x\"\n",
          "\1[NaN,-Infinity,123456789012345678901234567890]\n{\"a\":1,\"a\":2}\n",
          "\7{\"b\":[1],\"a\":{\"c\":1}}\n{\"a\":NaN}\n"};
}

bool run_json(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  io::JsonOptions options{.max_record_bytes = limit_for(choice)};
  if ((choice & 1U) != 0) options.field = "a";
  const io::FileInfo file = text_file(input, choice);
  const Reading reading = read_records([&] { return io::read_json(file, options); });
  if (choice != 0) return reading.clean;
  try {
    const Value whole = JsonParser().parse(input);
    require(!whole.is_sequence() || (reading.clean && same(whole, reading.values)),
            "an array's items are those of the whole");
  } catch (const DataError&) {
    // Only the reader takes other encodings, compression and marks.
  }
  return reading.clean;
}

Seeds json_seeds() {
  return {"\0[{\"a\":\"]\\\"\\\\\"},[1,[2]],-2.5e3,NaN,null,\"x\"]"s,
          "\0\xef\xbb\xbf[\r\n  1,\r\n  {}\r\n]\r\n"s, "\0[]"s,
          "\1{\"b\":[0],\"\\u0061\":[1,2,3],\"c\":{\"a\":[]}}",
          "\x80[1,\"~\\\\\\\"\\\\\",{\"a\":2},3]"};
}

const Target kJson("json", run_json, json_seeds);
const Target kCsv("csv", run_csv, csv_seeds);
const Target kLines("lines", run_lines, lines_seeds);

}  // namespace
}  // namespace feedline::fuzz
