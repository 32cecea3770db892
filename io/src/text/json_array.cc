#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>

#include "files/buffered_input.h"
#include "text/encoding.h"
#include "text/json_records.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

/// For sound JSON of another form than was asked for. Skipping that would lose all its samples.
DataError other_form(const std::string& problem) { return DataError(problem).unskippable(); }

/// Holds one item at a time. A position is the end of an item, so resuming reads nothing before it.
class JsonArrayReader final : public RecordReader {
 public:
  JsonArrayReader(const FileInfo& file, const JsonOptions& options)
      : input_(file, {.encoding = options.encoding}),
        options_(options),
        parser_(json_parser(
            {.max_record_bytes = options.max_record_bytes, .max_depth = options.max_depth})) {}

  void seek(RecordPosition position) override {
    stage_ = Stage::kInArray;
    items_ = position.count;
    if (!input_.skip_to(position.offset)) {
      throw DataError("the file ends before the saved position");
    }
  }

  std::optional<Record> next() override {
    if (stage_ == Stage::kBefore) enter_array();
    if (stage_ == Stage::kAfter) return std::nullopt;
    if (accept(']')) {
      leave_array();
      return std::nullopt;
    }
    if (items_ > 0 && !accept(',')) throw unexpected("a comma or the array's end");
    if (peek() == ']') throw DataError("invalid JSON: a comma follows the array's last item");
    return read_item();
  }

  std::string place() const override {
    return stage_ == Stage::kInArray ? fmt::format("item {}", items_ + 1) : "";
  }

  Value parse(const Record& record) const override { return parser_(record.bytes.view()); }

 private:
  enum class Stage : std::uint8_t { kBefore, kInArray, kAfter };

  static constexpr std::size_t kLongestKey = std::size_t{1} << 20U;
  static constexpr std::size_t kMostArraysNamed = 10;

  static DataError cut_short() { return DataError("the file ends inside its JSON"); }

  /// Passes white space. Returns false if nothing else follows.
  bool find_more() {
    do {
      input_.drop(input_.window().size() - trim_start(input_.window()).size());
    } while (input_.window().empty() && input_.extend());
    return !input_.window().empty();
  }

  char peek() {
    if (!find_more()) throw cut_short();
    return input_.window().front();
  }

  bool accept(char mark) {
    if (peek() != mark) return false;
    input_.drop(1);
    return true;
  }

  DataError unexpected(std::string_view wanted) const {
    const std::string_view text = input_.window();
    return DataError(fmt::format("invalid JSON: expected {}, but found {}", wanted,
                                 excerpt(text.substr(0, text.find_first_of("\r\n")))));
  }

  /// The next value's text. If it has more than `limit` bytes, it is passed over and never held.
  std::optional<Buffer> take_value(std::uint64_t limit) {
    peek();
    JsonScanner scanner;
    std::size_t size = 0;
    bool fits = true;
    do {
      size += scanner.feed(input_.window().substr(size));
      fits = fits && size <= limit;
      if (!fits) input_.drop(std::exchange(size, 0));
    } while (!scanner.done() && input_.extend());
    if (!scanner.done()) throw cut_short();
    if (!fits) return std::nullopt;
    if (size == 0) throw unexpected("a value");
    return input_.take(size);
  }

  Record read_item() {
    const bool bracketed = peek() == '{' || peek() == '[';
    std::optional<Buffer> text = take_value(options_.max_record_bytes);
    const std::uint64_t end = input_.offset();
    // Where a bracket is missing, this may be a key, which must not pass for an item.
    if (!bracketed && peek() != ',' && peek() != ']') {
      throw unexpected("a comma or the array's end");
    }
    Record record{.number = ++items_};
    if (text) {
      record.end = {items_, end};
      record.bytes = std::move(*text);
    } else {
      record.error = std::make_exception_ptr(too_large("the item", options_.max_record_bytes));
    }
    return record;
  }

  /// Moves to the value of the object's next field and returns its key, or passes the object's end.
  std::optional<Value> next_key(bool first) {
    if (accept('}')) return std::nullopt;
    if (!first && !accept(',')) throw unexpected("a comma or the object's end");
    if (peek() != '"') throw unexpected("a field's name");
    const std::optional<Buffer> key = take_value(kLongestKey);
    if (!accept(':')) throw unexpected("a colon");
    if (!key) return Value("...");
    expect_utf8(key->view());
    return parse_json(key->view());
  }

  bool is_wanted(const Value& key) const { return key.as_str() == options_.field; }

  void enter_array() {
    input_.require(3);
    input_.drop(input_.window().size() - without_bom(input_.window()).size());
    if (!find_more()) throw DataError("the file is empty, and so has no JSON array");
    if (accept('{')) {
      find_field();
    } else if (input_.window().find_first_of("\"-0123456789") == 0) {
      throw other_form(unexpected("an array").problem() +
                       ". If each line holds one value, read the file with JsonLines");
    } else if (peek() != '[') {
      throw unexpected("an array");
    } else if (options_.field) {
      throw other_form("the file is an array, which has no fields; leave out field");
    }
    input_.drop(1);
    stage_ = Stage::kInArray;
  }

  /// Stops at the bracket of the field's array.
  void find_field() {
    List arrays;
    bool present = false;
    for (bool first = true; const auto key = next_key(first); first = false) {
      if (peek() == '[' && is_wanted(*key)) return;
      if (peek() == '[' && arrays.size() < kMostArraysNamed) arrays.push_back(*key);
      present = present || is_wanted(*key);
      take_value(0);
    }
    expect_end();
    const std::string problem = !options_.field ? "the file is an object, not an array"
                                : present
                                    ? fmt::format("the field '{}' holds no array", *options_.field)
                                    : fmt::format("the object has no field '{}'", *options_.field);
    if (arrays.empty()) {
      throw other_form(problem +
                       ". No field of it is an array that field could name. If the object is one "
                       "sample on one line, read it with JsonLines");
    }
    throw other_form(fmt::format("{}. Pass one of its arrays as field: {}", problem,
                                 to_string(Value(std::move(arrays)))));
  }

  void leave_array() {
    stage_ = Stage::kAfter;
    while (const auto key = options_.field ? next_key(false) : std::nullopt) {
      if (is_wanted(*key)) {
        throw other_form(fmt::format("the object has the field '{}' twice", *options_.field));
      }
      take_value(0);
    }
    expect_end();
  }

  void expect_end() {
    if (!find_more()) return;
    if (peek() != '{' && peek() != '[') throw unexpected("the file's end");
    throw other_form(
        "the file holds more than one JSON value. If each is a line, read it with JsonLines");
  }

  BufferedInput input_;
  JsonOptions options_;
  RecordParser parser_;
  Stage stage_ = Stage::kBefore;
  std::uint64_t items_ = 0;
};

}  // namespace

RecordReaderPtr read_json(const FileInfo& file, const JsonOptions& options) {
  return std::make_unique<JsonArrayReader>(file, options);
}

}  // namespace feedline::io
