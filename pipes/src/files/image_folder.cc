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

class ImageFolderSource final : public IndexedSource, public Describing, public LabelSource {
 public:
  ImageFolderSource(const io::FolderIndex& index, std::uint64_t limit, bool remote)
      : IndexedSource({.name = "ImageFolder",
                       .relation = Relation::kSource,
                       .signature = "ImageFolder",
                       .data = fmt::format("{} images in {} classes, {:016x}", index.size(),
                                           index.classes().size(), index.digest()),
                       .kind = kind::Source{.fetches = remote}},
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
    if (entry.file.size > limit_) throw io::too_large("the file", limit_);
    const Buffer image = Buffer::allocate(entry.file.size);
    try {
      io::open_file(entry.file)->read_at(0, image.span());
    } catch (const DataError&) {
      index_.discard();
      throw;
    }
    return Dict{{image_, image}, {label_, entry.label}, {key_, entry.key}};
  }

  io::FolderIndex index_;
  std::uint64_t limit_;
  Value image_ = Value::interned("image");
  Value label_ = Value::interned("label");
  Value key_ = Value::interned("key");
};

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
  const std::vector<io::FileInfo> found = io::find_paths({root});
  const std::string name = io::without_secrets(root.native());
  if (found.size() != 1 || !found.front().folder) {
    throw std::invalid_argument(fmt::format("ImageFolder takes one folder, which {} is not", name));
  }
  const io::FolderIndex index(found.front());
  if (index.size() == 0) {
    throw std::invalid_argument(
        fmt::format("{} has no images in subfolders. ImageFolder needs one subfolder for each "
                    "class; for a flat folder, use FileLister.",
                    name));
  }
  return {Pipe(std::make_shared<ImageFolderSource>(index, options.max_record_bytes,
                                                   io::is_url(found.front().path))),
          index};
}

}  // namespace feedline
