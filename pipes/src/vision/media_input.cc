#include "vision/media_input.h"

#include <fmt/core.h>

#include <string>

#include "feedline/core/errors.h"
#include "files/file_contents.h"
#include "vision/inputs.h"

namespace feedline::vision {
namespace {

void with_media_at(const std::string& path, const io::FileTree& files,
                   const std::function<void(const io::VideoSource&)>& use) {
  const io::FileInfo file = files.find(path);
  if (file.size != io::FileInfo::kUnknownSize) return use(file);
  const Buffer whole = files.read(path, io::kDefaultMaxRecordBytes);
  use(whole.view());
}

}  // namespace

void with_media(const Value& input, const io::FileTree& files, std::string_view caller,
                std::string_view noun, const std::function<void(const io::VideoSource&)>& use) {
  Value bytes;
  Value path;
  if (is_hugging_face_file(input)) {
    bytes = input["bytes"];
    path = input["path"];
  } else {
    (is_file(input) ? bytes : path) = input;
  }
  path = plain_path(path);
  if (bytes.is_none() && path.is_none())
    throw DataError(fmt::format("the {} has neither bytes nor a path", noun));
  if (bytes.is_none() ? !path.is(Value::Kind::kStr) : !is_file(bytes)) {
    const Value& found = bytes.is_none() ? path : bytes;
    const bool has_columns = found.is(Value::Kind::kDict) || found.is_sequence();
    throw TypeError(fmt::format(
        "{} takes the bytes or the path of a {}, but got {}{}", caller, noun, found.type_name(),
        has_columns ? fmt::format(". Name the {}'s field with input_col", noun) : ""));
  }
  const std::string name(path.is(Value::Kind::kStr) ? path.as_str() : "");
  if (bytes.is_none() && (name.empty() || name.find('\0') != name.npos)) {
    throw DataError("the path is empty or has a null character in it");
  }
  try {
    if (bytes.is_none()) return with_media_at(name, files, use);
    const Value file = to_decode(bytes, {});
    use(file_bytes(file));
  } catch (const DataError& error) {
    if (name.empty() || !error.where().empty()) throw;
    throw engine::in_file(io::without_secrets(name), error);
  }
}

}  // namespace feedline::vision
