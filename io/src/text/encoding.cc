#include "text/encoding.h"

#include <fmt/core.h>
#include <iconv.h>
#include <simdjson.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <stdexcept>

#include "feedline/io/internal/formats.h"

namespace feedline::io {
namespace {

using namespace std::string_view_literals;

/// Python and iconv agree on most names once their punctuation is set aside.
std::string iconv_name(const std::string& name) {
  std::string dashed;
  std::string bare;
  for (const unsigned char c : name) {
    dashed += std::isalnum(c) != 0 ? static_cast<char>(std::toupper(c)) : '-';
    if (dashed.back() != '-') bare += dashed.back();
  }
  if (bare.empty() || bare == "UTF8SIG") return "UTF8";
  if (bare == "MACROMAN") return "MACINTOSH";
  if (bare == "SHIFTJIS") return "CP932";
  return bare.starts_with("UTF") || bare.starts_with("LATIN") ? bare : dashed;
}

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;

Converter converter_from(const std::string& encoding) {
  iconv_t handle = ::iconv_open("UTF-8", iconv_name(encoding).c_str());
  if (reinterpret_cast<std::intptr_t>(handle) != -1) return {handle, ::iconv_close};
  throw std::invalid_argument(fmt::format("unknown encoding '{}'", encoding));
}

/// Converts from the front of `in` and erases that part. Returns false at an invalid sequence.
bool convert(const Converter& converter, std::string& in, std::string& out) {
  out.resize(4 * in.size() + 16);
  char* source = in.data();
  char* target = out.data();
  std::size_t unread = in.size();
  std::size_t room = out.size();
  errno = 0;
  // Without input, it gives up a letter that it held back for an accent that might follow.
  ::iconv(converter.get(), in.empty() ? nullptr : &source, &unread, &target, &room);
  const bool valid = errno != EILSEQ;
  in.erase(0, in.size() - unread);
  out.resize(out.size() - room);
  return valid;
}

class Transcoder final : public Stream {
 public:
  Transcoder(StreamPtr input, const std::string& encoding)
      : input_(std::move(input)), encoding_(encoding), converter_(converter_from(encoding)) {}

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
    if (!valid_) {
      throw DataError(
          fmt::format("the text is not valid {}; pass the encoding that it has", encoding_));
    }
    const std::size_t kept = raw_.size();
    raw_.resize(kept + kStep);
    raw_.resize(kept + input_->read(std::as_writable_bytes(std::span(raw_).subspan(kept))));
    ended_ = raw_.size() == kept;
    if (ended_ && kept != 0) throw DataError("the file ends in the middle of a character");
    valid_ = convert(converter_, raw_, converted_);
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

/// UTF-16 without a mark shows by the zero in every other byte of Latin text.
std::optional<std::string> unmarked_utf16(std::string_view head) {
  std::size_t zeros[2] = {0, 0};
  for (std::size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == '\0' ? 1 : 0;
  if (zeros[0] == 0 && 4 * zeros[1] > head.size()) return "UTF-16LE";
  if (zeros[1] == 0 && 4 * zeros[0] > head.size()) return "UTF-16BE";
  return std::nullopt;
}

}  // namespace

void check_encoding(const std::string& encoding) { converter_from(encoding); }

std::optional<std::string> foreign_encoding(std::string_view head, const std::string& declared) {
  if (without_bom(head).size() < head.size()) return std::nullopt;
  if (head.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (head.starts_with("\xff\xfe")) return "UTF-16LE";
  if (head.starts_with("\xfe\xff")) return "UTF-16BE";
  if (declared.empty()) return unmarked_utf16(head);
  if (iconv_name(declared) == "UTF8") return std::nullopt;
  return declared;
}

StreamPtr transcode(StreamPtr input, const std::string& encoding) {
  return std::make_unique<Transcoder>(std::move(input), encoding);
}

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

void expect_utf8(std::string_view text) {
  if (is_utf8(text)) return;
  std::string rest(text);
  std::string valid;
  convert(converter_from("UTF-8"), rest, valid);
  throw DataError(fmt::format(
      "the text is not UTF-8 (0x{:02x} at byte {}); pass the encoding that it has, such as "
      "encoding=\"cp1252\" for a file from Windows",
      static_cast<unsigned char>(rest[0]), valid.size() + 1));
}

}  // namespace feedline::io
