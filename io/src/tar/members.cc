#include "tar/members.h"

#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/json.h"
#include "feedline/io/internal/npy.h"
#include "text/encoding.h"
#include "text/parsed_size.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

Value decode_class(std::string_view text) {
  std::string_view digits = trim(text, " \t\r\n");
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto label = whole_text_as<std::int64_t>(digits)) return *label;
  throw DataError(fmt::format("a class must be an integer, not {}; pass decode=False for the bytes",
                              to_string(Value(text.substr(0, 40)))));
}

Value decode(std::string_view extension, Buffer bytes, std::uint64_t limit, SampleBudget& budget) {
  const std::string_view kind = extension.substr(extension.rfind('.') + 1);
  const std::string_view text = without_bom(bytes.view());
  if (kind == "cls") return decode_class(text);
  if (kind == "json") {
    expect_json_fits(text, limit);
    Value parsed = parse_json(text);
    budget.add_parsed(std::max(footprint(parsed), text.size()) - text.size(), 1);
    return parsed;
  }
  if (kind == "npy") return decode_npy(bytes, budget);
  if (kind != "txt") return bytes;
  if (!is_utf8(text)) throw DataError("the text is not UTF-8; pass decode=False for the bytes");
  return text;
}

}  // namespace

std::optional<MemberName> sample_part(const TarMember& member) {
  if (member.kind == TarMember::Kind::kOther) return std::nullopt;
  const std::string_view name = member.name;
  const std::string_view first = name.substr(0, name.find('/'));
  if (first.size() >= 4 && first.starts_with("__") && first.ends_with("__")) return std::nullopt;
  const std::size_t base = name.rfind('/') + 1;
  const std::size_t dot = name.find('.', base);
  if (dot == name.npos || dot == base) return std::nullopt;
  return MemberName{std::string(name.substr(0, dot)), lower_case(name.substr(dot + 1))};
}

std::string link_problem(const TarMember& link) {
  if (link.kind == TarMember::Kind::kHardLink) {
    return fmt::format("it is a hard link to {}, which is no earlier file of the tar", link.link);
  }
  return fmt::format(
      "it is a symbolic link to {}, not the data; make the tar with `tar --dereference`",
      link.link);
}

std::string_view unpacked_extension(std::string_view extension, const WebDatasetOptions& options) {
  return options.decode && extension.ends_with(".gz") ? extension.substr(0, extension.size() - 3)
                                                      : extension;
}

DataError second_member(std::string_view field) {
  return DataError(fmt::format("the sample has a second member for '{}'", field));
}

std::string member_place(const FileInfo& file, std::string_view key, std::string_view extension) {
  return fmt::format("{}, member {}.{}", file.name, key, extension);
}

std::string sample_place(const FileInfo& file, std::string_view key) {
  return fmt::format("{}, sample {}", file.name, key);
}

SampleBuilder::SampleBuilder(const FileInfo& file, std::string_view key,
                             const WebDatasetOptions& options)
    : file_(file), key_(key), options_(options), budget_(options.max_record_bytes) {
  fields_.reserve(4);
  fields_.append("__key__", key);
}

void SampleBuilder::add(std::string_view extension, const std::function<Buffer()>& load,
                        const std::string* field) {
  try {
    Buffer bytes = load();
    const std::string_view kind = unpacked_extension(extension, options_);
    if (kind.size() < extension.size()) {
      bytes = decompress(bytes, Compression::kGzip, options_.max_record_bytes);
    }
    budget_.add_read(bytes.size());
    Value name = field != nullptr ? std::string_view(*field) : kind;
    if (fields_.find(name) != nullptr) throw second_member(name.as_str());
    fields_.append(std::move(name), options_.decode ? decode(kind, std::move(bytes),
                                                             options_.max_record_bytes, budget_)
                                                    : Value(std::move(bytes)));
  } catch (const DataError& error) {
    throw error.at(member_place(file_, key_, extension));
  }
}

}  // namespace feedline::io
