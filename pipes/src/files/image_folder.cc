#include <fmt/core.h>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/folder_index.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/task_context.h"
#include "feedline/pipes/sources.h"
#include "files/checks.h"
#include "operators/labels/labels.h"

namespace feedline {
namespace {

using namespace engine;

/// Images are named by their paths below the root.
FileNames names_in(const io::FolderIndex& index) {
  std::string folder = index.size() == 0 ? "" : index[0].file.name;
  folder.resize(folder.size() -
                (folder.empty() ? 0 : std::min(folder.size(), index[0].key.size())));
  return {index.size(), [index, folder](std::uint64_t place) { return folder + index[place].key; },
          folder};
}

class ImageFolderSource final : public IndexedSource, public Describing, public LabelSource {
 public:
  ImageFolderSource(const io::FolderIndex& index, std::uint64_t limit, bool remote)
      : IndexedSource({.name = "ImageFolder",
                       .relation = Relation::kSource,
                       .signature = "ImageFolder",
                       .data = fmt::format("{} images in {} classes, {:016x}", index.size(),
                                           index.classes().size(), index.digest()),
                       .kind = kind::Source{.fetches = remote, .names = names_in(index)}},
                      {index.size()}),
        index_(index),
        limit_(limit) {}

  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    const io::InterruptScope scope([&] { context.check_cancelled(); });
    context.each(samples, {},
                 [&](Sample& sample, std::size_t i) { sample.value = at(refs[i].index); });
  }

  std::optional<Pipe> narrowed(const Column& column) const override {
    if (column != label_) return std::nullopt;
    return sequence(std::ssize(index_), [index = index_, column](const Value& position) {
      return Value(Dict{{column, index[position.as_int()].label}});
    });
  }

  std::string describe(const Origin& origin, const Column& /*column*/) const override {
    return index_[origin.record].file.name;
  }

 private:
  Value at(std::uint64_t index) const {
    const io::FolderIndex::Entry entry = index_[index];
    return Dict{{image_, index_.read(entry, limit_)}, {label_, entry.label}, {key_, entry.key}};
  }

  io::FolderIndex index_;
  std::uint64_t limit_;
  Value image_ = Value::interned("image");
  Value label_ = Value::interned("label");
  Value key_ = Value::interned("key");
};

io::FolderIndex index_of(const std::string& root, const std::string& name) {
  if (const auto zip = io::ZipFolder::find(root)) return io::FolderIndex(*zip);
  const std::vector<io::FileInfo> found = io::find_paths({root});
  if (found.size() == 1 && found.front().folder) return io::FolderIndex(found.front());
  throw std::invalid_argument(
      fmt::format("ImageFolder takes one folder or zip, which {} is not", name));
}

}  // namespace

ImageFolder::ImageFolder(Pipe pipe, const io::FolderIndex& index)
    : Pipe(std::move(pipe)), index_(std::make_shared<io::FolderIndex>(index)) {}

const std::vector<std::string>& ImageFolder::classes() const noexcept { return index_->classes(); }

std::vector<std::int64_t> ImageFolder::labels() const {
  std::vector<std::int64_t> labels(index_->size());
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = (*index_)[i].label;
  return labels;
}

ImageFolder image_folder(const std::filesystem::path& root, const ImageFolderOptions& options) {
  check_record_limit(options.max_record_bytes);
  const std::string name = io::without_secrets(root.native());
  const io::FolderIndex index = index_of(root, name);
  if (index.size() == 0) {
    throw std::invalid_argument(
        fmt::format("{} has no images in subfolders. ImageFolder needs one subfolder for each "
                    "class; for a flat folder, use FileLister.",
                    name));
  }
  const bool is_remote = io::is_url(root.native()) && !name.starts_with("file://");
  return {Pipe(std::make_shared<ImageFolderSource>(index, options.max_record_bytes, is_remote)),
          index};
}

}  // namespace feedline
