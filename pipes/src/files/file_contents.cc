#include "files/file_contents.h"

#include <memory>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::engine {
namespace {

/// The deleter of such bytes' owner, which is where a `shared_ptr` can be asked for it.
struct NamedOwner {
  void operator()(const void* /*data*/) const noexcept {}

  std::string name;
  Buffer bytes;
};

std::string files_in(const Value& value) {
  if (value.is(Value::Kind::kBytes)) {
    const auto* owner = std::get_deleter<NamedOwner>(value.as_bytes().owner());
    return owner != nullptr ? owner->name : "";
  }
  std::string names;
  if (!value.is(Value::Kind::kDict)) return names;
  for (const auto& [key, field] : value.as_dict()) {
    const std::string name = files_in(field);
    if (!name.empty()) names += (names.empty() ? "" : " or ") + name;
  }
  return names;
}

}  // namespace

Buffer contents_of_file(std::string name, const Buffer& bytes) {
  return {std::shared_ptr<const void>(bytes.data(), NamedOwner{std::move(name), bytes}),
          bytes.data(), bytes.size()};
}

Value apply_naming_files(const Function& function, const Value& input, Call& call) {
  try {
    return function.apply(input, call);
  } catch (const DataError& error) {
    const std::string files = files_in(input);
    if (files.empty() || error.placed() || !error.where().empty()) throw;
    throw in_file(files, error);
  }
}

DataError in_file(const std::string& name, const DataError& error) {
  const DataError named(name + ": " + error.problem());
  return error.skippable() ? named : named.unskippable();
}

}  // namespace feedline::engine
