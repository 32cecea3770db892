#include <fmt/core.h>

#include "feedline/core/object.h"
#include "feedline/io/internal/file_tree.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/reads_files.h"
#include "files/checks.h"
#include "files/file_contents.h"

namespace feedline {
namespace {

using namespace engine;

std::string_view path_in(const Value& input) {
  if (input.is(Value::Kind::kStr)) return input.as_str();
  if (input.is(Value::Kind::kBytes)) return input.as_bytes().view();
  if (input.is_none()) throw DataError("the path is missing");
  const bool has_columns = input.is(Value::Kind::kDict) || input.is_sequence();
  throw TypeError(fmt::format("ReadFile takes a path, but got {}{}", input.type_name(),
                              has_columns ? ". Name the path's field with input_col" : ""));
}

class ReadFile final : public Function, public ReadsFiles {
 public:
  ReadFile(io::FileTree tree, std::uint64_t limit)
      : Function({.name = "ReadFile",
                  .randomness = Randomness::kNone,
                  .streams = 0,
                  .fetches = tree.may_be_remote()}),
        tree_(std::move(tree)),
        limit_(limit) {}

  Value apply(Value input, Call& /*call*/) const override {
    const Value plain = unpacked(std::move(input));
    const std::string_view path = path_in(plain);
    try {
      return contents_of_file(tree_.name_of(path), tree_.read(path, limit_));
    } catch (const DataError& error) {
      throw path.empty() ? error : in_file(tree_.name_of(path), error);
    }
  }

 private:
  io::FileTree tree_;
  std::uint64_t limit_;
};

}  // namespace

FunctionPtr read_file(const std::filesystem::path& root, const ReadFileOptions& options) {
  check_record_limit(options.max_record_bytes);
  return std::make_shared<ReadFile>(io::FileTree(root), options.max_record_bytes);
}

}  // namespace feedline
