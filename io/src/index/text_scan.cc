#include "index/text_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "feedline/io/internal/interrupt.h"
#include "index/parallel.h"
#include "text/encoding.h"
#include "text/text_reader.h"

// Whether a byte in the middle of a file lies inside a quoted field cannot be seen from there. So
// each piece is read on the guess that a record starts with it, and on into the next piece. Once a
// guess has found the last record that is known to be right, all that it found later is right too.
// A piece whose guess never does is read again, from that record.

namespace feedline::io {
namespace {

/// Gives `add` each record and its extent, up to a good one that starts beyond `stop`. Returns the
/// end of that one, or nothing at the end of the file.
std::optional<RecordPosition> read_beyond(std::uint64_t stop, TextReader& reader, const auto& add) {
  while (const auto record = reader.next()) {
    const TextExtent extent{.offset = reader.record_offset(),
                            .size = record->bytes.size(),
                            .line = record->number,
                            .too_long = record->error != nullptr};
    add(extent, *record);
    if (!extent.too_long && extent.offset > stop) return record->end;
  }
  return std::nullopt;
}

/// The records of a piece. Their lines are counted from the piece's start.
struct Guess {
  ExtentWriter extents;
  std::optional<RecordPosition> end;
};

Guess guess_piece(TextReader& reader, std::uint64_t start, std::uint64_t stop) {
  // A wrong guess may take the rest of the file for one record.
  constexpr std::uint64_t kFarthestBeyond = std::uint64_t{8} << 20U;
  struct TooFar {};
  const InterruptScope scope([&] {
    if (reader.input().offset() + reader.input().window().size() > stop + kFarthestBeyond) {
      throw TooFar();
    }
  });
  try {
    Guess guess;
    reader.seek({.offset = start});
    guess.end = read_beyond(
        stop, reader, [&](const TextExtent& extent, const Record&) { guess.extents.add(extent); });
    return guess;
  } catch (const DataError&) {
    return {};
  } catch (const TooFar&) {
    return {};
  }
}

/// Finds records, which a reader saw as UTF-8, in a file that has another encoding.
class OriginalExtents {
 public:
  OriginalExtents(const FileInfo& file, const std::string& encoding)
      : input_(BufferedInput::skim(file)), encoding_(encoding), converter_(encoding) {}

  /// Takes the records in order.
  TextExtent find(TextExtent extent, std::string_view text) {
    std::string bytes;
    if (!convert_up_to(extent.offset, nullptr) ||
        !convert_up_to(extent.offset + extent.size, &bytes) || !stands_alone(bytes, text)) {
      throw DataError(fmt::format("in {}, this line cannot be decoded without those before it, so "
                                  "the file cannot be indexed; convert it to UTF-8",
                                  encoding_),
                      fmt::format("line {}", extent.line))
          .unskippable();
    }
    extent.offset = input_.offset() - bytes.size();
    extent.size = bytes.size();
    return extent;
  }

 private:
  /// Returns false if no character of the file ends at `target`.
  bool convert_up_to(std::uint64_t target, std::string* bytes) {
    constexpr std::uint64_t kStep = std::uint64_t{16} << 10U;
    while (converted_ < target) {
      const std::size_t room = std::min(target - converted_, kStep);
      const std::size_t enough = 4 * room + 16;
      input_.require(enough);
      const std::string_view offered = input_.window().substr(0, enough);
      rest_ = offered;
      converter_.convert(rest_, text_, room);
      const std::size_t used = offered.size() - rest_.size();
      if (used == 0 && text_.empty()) return false;
      if (bytes != nullptr) bytes->append(offered.substr(0, used));
      input_.drop(used);
      converted_ += text_.size();
    }
    return true;
  }

  bool stands_alone(std::string_view bytes, std::string_view text) const {
    try {
      return to_utf8(bytes, encoding_) == text;
    } catch (const DataError&) {
      return false;
    }
  }

  BufferedInput input_;
  std::string encoding_;
  Converter converter_;
  std::uint64_t converted_ = 0;
  std::string rest_;
  std::string text_;
};

class TextScan {
 public:
  TextScan(const FileInfo& file, const TextFormat& format,
           const std::function<void(const TextExtent&)>& add)
      : file_(file), format_(format), add_(add), reader_(format.open(file)) {}

  TextFacts run(std::uint64_t piece_size) && {
    try {
      read(piece_size);
      // Converted text cannot be entered in the middle.
      if (end_ && originals_) read(UINT64_MAX);
      if (end_) read_pieces(piece_size);
    } catch (const DataError& error) {
      facts_.problem = error.problem();
      facts_.place = error.where().empty() ? reader_->place() : error.where();
      if (!error.skippable()) throw error.at(fmt::format("{}, {}", file_.name, facts_.place));
      expect_readable();
    }
    return std::move(facts_);
  }

 private:
  void read(std::uint64_t stop) {
    end_ = read_beyond(stop, *reader_, [&](const TextExtent& extent, const Record& record) {
      if (last_.line == 0) note_start();
      last_ = extent;
      add_(originals_ ? originals_->find(extent, record.bytes.view()) : extent);
    });
  }

  void note_start() {
    facts_.layout = reader_->layout();
    facts_.encoding = reader_->input().encoding();
    if (!facts_.encoding.empty()) originals_.emplace(file_, facts_.encoding);
  }

  void read_pieces(std::uint64_t piece_size) {
    std::vector<Guess> guesses(file_.size / piece_size + 1);
    const auto is_needed = [&](std::uint64_t piece) {
      return end_ && last_.offset <= (piece + 1) * piece_size;
    };
    for_each_in_parallel(guesses.size(), [&](std::size_t piece) {
      if (!is_needed(piece)) return;
      const std::uint64_t start = piece * piece_size;
      guesses[piece] = guess_piece(*format_.open(file_), start, start + piece_size);
    });
    for (std::size_t piece = 0; piece < guesses.size(); ++piece) {
      check_interrupt();
      if (!is_needed(piece) || adopt(std::exchange(guesses[piece], {}))) continue;
      reader_ = format_.open(file_);
      reader_->seek(*end_);
      read((piece + 1) * piece_size);
    }
  }

  bool adopt(const Guess& guess) {
    ExtentReader extents{RowReader(guess.extents.row().bytes())};
    TextExtent met;
    do {
      if (extents.at_end()) return false;
      met = extents.next();
    } while (met.offset < last_.offset);
    if (met.offset != last_.offset || met.size != last_.size || met.too_long) return false;
    const std::uint64_t lines_above = last_.line - met.line;
    while (!extents.at_end()) {
      last_ = extents.next();
      last_.line += lines_above;
      add_(last_);
    }
    end_ = guess.end;
    if (end_) end_->count += lines_above;
    return true;
  }

  /// A file that has changed, or that may not be read, is not damaged for good.
  void expect_readable() const {
    try {
      open_file(file_)->verify();
    } catch (const DataError& error) {
      throw error.at(file_.name);
    }
  }

  const FileInfo& file_;
  const TextFormat& format_;
  const std::function<void(const TextExtent&)>& add_;
  std::shared_ptr<TextReader> reader_;
  std::optional<OriginalExtents> originals_;
  TextFacts facts_;
  /// The latest record as the reader saw it, and its end unless the file has ended.
  TextExtent last_;
  std::optional<RecordPosition> end_;
};

}  // namespace

TextFacts scan_text(const FileInfo& file, const TextFormat& format, std::uint64_t piece_size,
                    const std::function<void(const TextExtent&)>& add) {
  return TextScan(file, format, add).run(piece_size);
}

}  // namespace feedline::io
