#include "text/encoding.h"

#include <fmt/core.h>
#include <iconv.h>
#include <simdjson.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <map>
#include <stdexcept>

#include "feedline/io/internal/formats.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

bool same_name(const std::string& name, const char* other) {
  return ucnv_compareNames(name.c_str(), other) == 0;
}

bool names_utf8(const std::string& name) {
  return name.empty() || same_name(name, "utf-8") || same_name(name, "utf-8-sig");
}

/// ICU knows the aliases, but iconv converts. ICU's tables are IBM's, and give other characters
/// than Python and Windows do for cp949, cp950, cp874, the DOS code pages and more.
iconv_t open_iconv(const std::string& encoding) {
  // iconv's own Shift JIS has no backslash or tilde.
  std::string name = same_name(encoding, "shift_jis") ? "CP932" : encoding;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  UErrorCode status = U_ZERO_ERROR;
  for (const char* spelling : {name.c_str(), ucnv_getStandardName(name.c_str(), "IANA", &status)}) {
    if (spelling == nullptr) break;
    iconv_t handle = ::iconv_open("UTF-8", spelling);
    if (reinterpret_cast<std::intptr_t>(handle) != -1) return handle;
  }
  throw std::invalid_argument(fmt::format("unknown encoding '{}'", encoding));
}

DataError not_valid(const std::string& encoding) {
  return DataError(
      fmt::format("the text is not valid {}; pass the encoding that it has", encoding));
}

class Transcoder final : public Stream {
 public:
  Transcoder(StreamPtr input, const std::string& encoding)
      : input_(std::move(input)), encoding_(encoding), converter_(encoding) {}

  std::size_t read(std::span<std::byte> out) override {
    while (given_ == converted_.size() && !ended_) convert_more();
    const std::size_t count =
        converted_.copy(reinterpret_cast<char*>(out.data()), out.size(), given_);
    given_ += count;
    return count;
  }

 private:
  static constexpr std::size_t kStep = std::size_t{64} << 10U;

  void convert_more() {
    if (!valid_) throw not_valid(encoding_);
    const std::size_t kept = raw_.size();
    raw_.resize(kept + kStep);
    raw_.resize(kept + input_->read(std::as_writable_bytes(std::span(raw_).subspan(kept))));
    ended_ = raw_.size() == kept;
    if (ended_ && kept != 0) throw DataError("the file ends in the middle of a character");
    valid_ = converter_.convert(raw_, converted_);
    given_ = 0;
  }

  StreamPtr input_;
  std::string encoding_;
  Converter converter_;
  std::string raw_;
  std::string converted_;
  std::size_t given_ = 0;
  bool valid_ = true;
  bool ended_ = false;
};

/// UTF-16 that has no mark, in the byte order that ICU's detector finds.
std::optional<std::string> detect_utf16(std::string_view head) {
  const auto size = static_cast<std::int32_t>(head.size());
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), head.data(), size, &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  // Its confidence starts at 10 and grows by 10 a character, so a tiny file cannot reach 50.
  const std::int32_t enough = std::min(50, 10 + 5 * size);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    std::string name = ucsdet_getName(match, &status);
    if (name.starts_with("UTF-16") && ucsdet_getConfidence(match, &status) >= enough) return name;
  }
  return std::nullopt;
}

/// Wide text has a NUL byte beside each line feed and space. Its other characters may hold the byte
/// of a line feed too, but then it is no UTF-8, or is full of control characters.
bool has_only_stray_nuls(std::string_view text) {
  bool bare_line_feed = false;
  bool wide_space = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool wide = (at > 0 && text[at - 1] == '\0') || text.substr(at + 1).starts_with('\0');
    bare_line_feed |= text[at] == '\n' && !wide;
    wide_space |= is_space(text[at]) && wide;
  }
  const auto controls = std::ranges::count_if(text, [](unsigned char c) { return c < ' '; });
  const bool plain = 4 * controls < std::ssize(text) && is_utf8(text.substr(0, text.rfind('\n')));
  return bare_line_feed && (plain || !wide_space);
}

}  // namespace

Converter::Converter(const std::string& encoding) : handle_(open_iconv(encoding), ::iconv_close) {}

bool Converter::convert(std::string& in, std::string& out, std::size_t room) {
  room = std::min(room, 4 * in.size() + 16);
  out.resize(room);
  char* source = in.data();
  char* target = out.data();
  std::size_t unread = in.size();
  errno = 0;
  // Without input, it gives up a letter that it held back for an accent that might follow.
  ::iconv(handle_.get(), in.empty() ? nullptr : &source, &unread, &target, &room);
  const bool valid = errno != EILSEQ;
  in.erase(0, in.size() - unread);
  out.resize(out.size() - room);
  return valid;
}

void Converter::reset() { ::iconv(handle_.get(), nullptr, nullptr, nullptr, nullptr); }

void check_encoding(const std::string& encoding) {
  if (!names_utf8(encoding)) Converter{encoding};
}

std::optional<std::string> foreign_encoding(std::string_view head, const std::string& declared) {
  UErrorCode status = U_ZERO_ERROR;
  const char* signature = ucnv_detectUnicodeSignature(
      head.data(), static_cast<std::int32_t>(head.size()), nullptr, &status);
  std::string marked = signature != nullptr ? signature : "";
  if (marked == "UTF-8") return std::nullopt;
  // ICU knows more signatures, but plain text may start with those, as with UTF-7's "+/v8".
  if (marked.starts_with("UTF-16") || marked.starts_with("UTF-32")) return marked;
  if (declared.empty()) return detect_utf16(head);
  return names_utf8(declared) ? std::nullopt : std::optional(declared);
}

StreamPtr transcode(StreamPtr input, const std::string& encoding) {
  return std::make_unique<Transcoder>(std::move(input), encoding);
}

void expect_no_wide_text(std::string_view text) {
  constexpr std::size_t kSampleSize = 4096;
  if (text != without_bom(text)) return;
  text = text.substr(0, kSampleSize);
  // A longer run of NUL bytes is a hole, which spoils only its own line.
  text = text.substr(0, text.find(std::string(4, '\0')));
  if (text.find('\0') == text.npos || has_only_stray_nuls(text)) return;
  throw DataError(
      "the text has NUL bytes, so it may be UTF-16 or UTF-32 without a byte-order mark; pass the "
      R"(encoding that it has, such as encoding="utf-16-le", or encoding="utf-8" to keep them)");
}

std::string to_utf8(std::string_view bytes, const std::string& encoding) {
  // Opening a converter costs more than converting a line.
  thread_local std::map<std::string, Converter> converters;
  Converter& converter = converters.try_emplace(encoding, encoding).first->second;
  converter.reset();
  std::string rest(bytes);
  std::string text;
  std::string held_back;
  if (!converter.convert(rest, text) || !rest.empty()) throw not_valid(encoding);
  converter.convert(rest, held_back);
  return text += held_back;
}

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

std::string excerpt(std::string_view text) {
  std::size_t shown = std::min<std::size_t>(text.size(), 60);
  while (shown > 0 && shown < text.size() && U8_IS_TRAIL(text[shown])) --shown;
  return fmt::format("`{}{}`", text.substr(0, shown), shown < text.size() ? "..." : "");
}

void expect_utf8(std::string_view text) {
  if (is_utf8(text)) return;
  std::string rest(text);
  std::string valid;
  Converter("UTF-8").convert(rest, valid);
  throw DataError(fmt::format(
      "the text is not UTF-8 (0x{:02x} at byte {}); pass the encoding that it has, such as "
      "encoding=\"cp1252\" for a file from Windows",
      static_cast<unsigned char>(rest[0]), valid.size() + 1));
}

}  // namespace feedline::io
