#include <fmt/core.h>

#include "engine/read_each.h"
#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/folder_index.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/file_sources.h"
#include "feedline/pipes/internal/task_context.h"
#include "feedline/pipes/sources.h"
#include "files/checks.h"
#include "operators/labels/labels.h"

namespace feedline {

/// What the sources for images, sounds and videos differ in.
struct FolderKind {
  const char* name;
  const char* field;
  io::Medium medium;
  bool gives_paths = false;

  ImageFolder open(const std::filesystem::path& root, const ImageFolderOptions& options) const;
};

namespace {

using namespace engine;

/// Files are named by their paths below the root.
FileNames names_in(const io::FolderIndex& index) {
  std::string folder = index.size() == 0 ? "" : index[0].file.name;
  folder.resize(folder.size() -
                (folder.empty() ? 0 : std::min(folder.size(), index[0].key.size())));
  return {index.size(), [index, folder](std::uint64_t place) { return folder + index[place].key; },
          folder};
}

bool gives_paths(const FolderKind& folder, const io::FolderIndex& index) {
  return folder.gives_paths && !index.is_zip();
}

class FolderSource final : public IndexedSource, public Describing, public LabelSource {
 public:
  FolderSource(const FolderKind& folder, const io::FolderIndex& index, std::uint64_t limit,
               bool remote)
      : IndexedSource(
            {.name = folder.name,
             .relation = Relation::kSource,
             .signature = folder.name,
             .data = fmt::format("{} {} in {} classes, {:016x}", index.size(), folder.medium.plural,
                                 index.classes().size(), index.digest()),
             .kind = kind::Source{.fetches = remote && !gives_paths(folder, index),
                                  .names = names_in(index)}},
            {index.size()}),
        index_(index),
        limit_(limit),
        gives_paths_(gives_paths(folder, index)),
        field_(Value::interned(folder.field)) {}

  void fill(const TaskContext& context, const Refs& refs, Samples& samples) const override {
    const auto read = [&](std::size_t i) { return at(refs[i].index); };
    read_each(context, samples, {}, read, read);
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
    if (gives_paths_) index_.verify(entry);
    const Value file = gives_paths_ ? Value(entry.file.path) : Value(index_.read(entry, limit_));
    return Dict{{field_, file}, {label_, entry.label}, {key_, entry.key}};
  }

  io::FolderIndex index_;
  std::uint64_t limit_;
  bool gives_paths_;
  Value field_;
  Value label_ = Value::interned("label");
  Value key_ = Value::interned("key");
};

io::FolderIndex index_of(const FolderKind& folder, const std::string& root,
                         const std::string& name) {
  if (const auto zip = io::ZipFolder::find(root)) return io::FolderIndex(*zip, folder.medium);
  const std::vector<io::FileInfo> found = io::find_paths({root});
  if (found.size() == 1 && found.front().folder)
    return io::FolderIndex(found.front(), folder.medium);
  throw std::invalid_argument(
      fmt::format("{} takes one folder or zip, which {} is not", folder.name, name));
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

ImageFolder FolderKind::open(const std::filesystem::path& root,
                             const ImageFolderOptions& options) const {
  check_record_limit(options.max_record_bytes);
  const std::string shown = io::without_secrets(root.native());
  const io::FolderIndex index = index_of(*this, root, shown);
  if (index.size() == 0) {
    throw std::invalid_argument(
        fmt::format("{} has no {} in subfolders. {} needs one subfolder for each "
                    "class; for a flat folder, use FileLister.",
                    shown, medium.plural, name));
  }
  const bool is_remote = io::is_url(root.native()) && !shown.starts_with("file://");
  return {Pipe(std::make_shared<FolderSource>(*this, index, options.max_record_bytes, is_remote)),
          index};
}

ImageFolder image_folder(const std::filesystem::path& root, const ImageFolderOptions& options) {
  return FolderKind{"ImageFolder", "image", io::kImages}.open(root, options);
}

AudioFolder audio_folder(const std::filesystem::path& root, const ImageFolderOptions& options) {
  return FolderKind{"AudioFolder", "audio", io::kSounds}.open(root, options);
}

VideoFolder video_folder(const std::filesystem::path& root, const ImageFolderOptions& options) {
  return FolderKind{"VideoFolder", "video", io::kVideos, true}.open(root, options);
}

}  // namespace feedline
