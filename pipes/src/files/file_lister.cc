#include <fmt/core.h>

#include <algorithm>

#include "feedline/io/internal/paths.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/task_context.h"
#include "files/file_names.h"
#include "files/fingerprint.h"

namespace feedline {
namespace {

using namespace engine;

class FileLister final : public IndexedSource, public Describing {
 public:
  explicit FileLister(std::vector<io::FileInfo> files)
      : IndexedSource(
            {.name = "FileLister",
             .relation = Relation::kSource,
             .signature = "FileLister",
             .data = fmt::format("{} file{}, {}", files.size(), files.size() == 1 ? "" : "s",
                                 digest_listing(files).hex()),
             .kind = kind::Source{.names = names_of(files)},
             .cost = Cost::kLight},
            {files.size()}),
        files_(std::move(files)) {}

  /// A URL needs its query to be of use.
  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    context.each(samples, {}, [&](Sample& sample, std::size_t i) {
      const io::FileInfo& file = files_[refs[i].index];
      sample.value = io::is_url(file.path) ? file.path : file.name;
    });
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return files_.at(origin.record).name;
  }

 private:
  std::vector<io::FileInfo> files_;
};

}  // namespace

Pipe file_lister(const Paths& root, const FileListerOptions& options) {
  std::vector<io::FileInfo> files = io::find_paths(root.patterns, [&](const io::FileInfo& folder) {
    return io::file_system_for(folder.path).list(folder, options.recursive);
  });
  std::erase_if(files, [&](const io::FileInfo& file) {
    const std::string name = file.name.substr(file.name.rfind('/') + 1);
    const auto fits = [&](const std::string& mask) { return io::matches(mask, name); };
    return file.folder || (!options.masks.empty() && std::ranges::none_of(options.masks, fits));
  });
  if (files.empty() && !options.masks.empty()) {
    throw std::invalid_argument(
        fmt::format("no file in {} matches {}{}", io::without_secrets(root.patterns.front()),
                    to_string(Value(List(options.masks.begin(), options.masks.end()))),
                    options.recursive ? "" : "; pass recursive=True to look in subfolders too"));
  }
  std::ranges::sort(files, {}, &io::FileInfo::name);
  return Pipe(std::make_shared<FileLister>(std::move(files)));
}

}  // namespace feedline
