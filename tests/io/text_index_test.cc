#include <fmt/core.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <random>
#include <thread>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "index/parallel.h"
#include "index/text_scan.h"
#include "support/scratch_folder.h"
#include "text/json_records.h"
#include "text/text_reader.h"

namespace feedline::io {
namespace {

/// Each record's line and text, and then any damage.
using Found = std::vector<std::string>;

Found found_by_stream(const FileInfo& file, const TextFormat& format) {
  Found found;
  const auto reader = format.open(file);
  try {
    while (const auto record = reader->next()) {
      found.push_back(
          fmt::format("{}:{}", record->number, record->error ? "too long" : record->bytes.view()));
    }
  } catch (const DataError& error) {
    found.push_back(reader->place() + error.problem());
  }
  return found;
}

Found found_by_scan(const FileInfo& file, std::string_view text, const TextFormat& format,
                    std::uint64_t piece_size) {
  Found found;
  const TextFacts facts = scan_text(file, format, piece_size, [&](const TextExtent& extent) {
    found.push_back(
        fmt::format("{}:{}", extent.line,
                    extent.too_long ? "too long" : text.substr(extent.offset, extent.size)));
  });
  if (!facts.problem.empty()) found.push_back(facts.place + facts.problem);
  return found;
}

TEST(TextScan, FindsTheStreamsRecordsWhereverThePiecesAreCut) {
  const std::vector<std::string> parts{"a",  "bc", ",",    ",\"", "\"",    "\"\"",        "\",",
                                       "\n", "\n", "\r\n", "\r",  "\n\n ", "\xef\xbb\xbf"};
  const std::vector<TextFormat> formats{
      text_format(TextLinesOptions{.keep_blank_lines = true}),
      text_format(TextLinesOptions{.max_record_bytes = 6}),
      text_format(CsvOptions{.delimiter = ',', .skip_lines = 0}),
      text_format(CsvOptions{.delimiter = ',', .skip_lines = 0, .max_record_bytes = 40})};
  const testing::ScratchFolder folder;
  std::mt19937 random(0);
  for (int round = 0; round < 200; ++round) {
    std::string text = "x,y\n";
    while (text.size() < 200) text += parts[random() % parts.size()];
    const FileInfo file = find_paths({folder.write("text", text)}).front();
    const TextFormat& format = formats[round % formats.size()];
    ASSERT_EQ(found_by_scan(file, text, format, 5 + random() % 60), found_by_stream(file, format))
        << ::testing::PrintToString(text);
  }
}

TEST(TextScan, ReadsNoPieceTwiceWhereQuotedFieldsHoldLines) {
  std::string text = "id,text\n";
  for (int n = 0; n < 1000; ++n) text += fmt::format("{},\"one\ntwo, \"\"three\"\"\nfour\"\n", n);
  const testing::ScratchFolder folder;
  const FileInfo file = find_paths({folder.write("a.csv", text)}).front();
  const TextFormat plain = text_format(CsvOptions{});
  TextFormat counted = plain;
  std::atomic<std::size_t> readers = 0;
  counted.open = [&](const FileInfo& info) { return ++readers, plain.open(info); };
  EXPECT_EQ(found_by_scan(file, text, counted, 1000), found_by_stream(file, plain));
  EXPECT_EQ(readers, text.size() / 1000 + 1);
}

TEST(Parallel, WorkThatAnEnclosingCallStopsDoesNotPassForDone) {
  std::atomic<bool> waiting = false;
  std::atomic<bool> done = false;
  const auto wait_until_stopped = [&](std::size_t /*index*/) {
    for (waiting = true;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      check_interrupt();
    }
  };
  const auto work = [&](std::size_t index) {
    if (index == 1) {
      while (!waiting) std::this_thread::yield();
      throw DataError("bad");
    }
    for_each_in_parallel(1, wait_until_stopped);
    done = true;
  };
  EXPECT_THROW(for_each_in_parallel(2, work), DataError);
  EXPECT_FALSE(done);
}

TEST(JsonScanner, FindsAValuesEndWhereverItsTextIsCut) {
  for (const std::string value : {R"({"a\\":["]\"}",{}],"\\\"":1})", R"("\\\\")", "-1.5e3", "[]"}) {
    const std::string text = value + R"(,"x"])";
    for (std::size_t step = 1; step <= text.size(); ++step) {
      JsonScanner scanner;
      std::size_t size = 0;
      for (std::size_t at = 0; at < text.size(); at += step)
        size += scanner.feed(text.substr(at, step));
      EXPECT_TRUE(scanner.done());
      EXPECT_EQ(size, value.size()) << value << " in parts of " << step;
    }
  }
}

}  // namespace
}  // namespace feedline::io
