#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/core/dtype.h"
#include "feedline/io/options.h"
#include "feedline/pipes/pipe.h"

// Each source finds its files when it is called, and throws `std::invalid_argument` for a pattern
// that matches nothing. A file that changes from then on is a DataError.

namespace feedline {
namespace io {
class FolderIndex;
}  // namespace io

/// A path, a folder, a glob, a brace range or a URL, or a list of those.
struct Paths {
  template <std::convertible_to<std::filesystem::path> Path>
  Paths(const Path& one) : patterns{std::filesystem::path(one).string()} {}
  Paths(std::vector<std::string> several) : patterns(std::move(several)) {}
  Paths(std::initializer_list<std::string> several) : patterns(several) {}
  template <std::same_as<std::filesystem::path> Path>
  Paths(const std::vector<Path>& several) : patterns(several.begin(), several.end()) {}

  std::vector<std::string> patterns;
};

using io::CsvOptions;
using io::JsonLinesOptions;
using io::JsonOptions;
using io::TextLinesOptions;
using io::TFRecordOptions;
using io::WebDatasetOptions;

struct FileListerOptions {
  /// Shell patterns, of which a file's own name must match one. None means every file.
  std::vector<std::string> masks{};
  bool recursive = false;
};

struct ImageFolderOptions {
  std::uint64_t max_record_bytes = io::kDefaultMaxRecordBytes;
};

struct ReadFileOptions {
  std::uint64_t max_record_bytes = io::kDefaultMaxRecordBytes;
};

struct NpyOptions {
  std::uint64_t max_record_bytes = io::kDefaultMaxRecordBytes;
};

struct TokenFileOptions {
  /// How many tokens apart the windows start. By default, `seq_len`.
  std::optional<std::int64_t> stride{};
  /// The bytes before each file's first token. With 0, the header of a .npy or an llm.c file is
  /// recognised.
  std::int64_t offset = 0;
};

/// A pipe over a folder with one subfolder for each class, which also knows those classes.
class ImageFolder : public Pipe {
 public:
  /// The subfolders' names, sorted by bytes. A label is a place in this list.
  const std::vector<std::string>& classes() const noexcept;

  /// Every sample's label, found without reading a file.
  std::vector<std::int64_t> labels() const;

 private:
  friend struct FolderKind;

  ImageFolder(Pipe pipe, const io::FolderIndex& index);

  std::shared_ptr<const io::FolderIndex> index_;
};

using AudioFolder = ImageFolder;
using VideoFolder = ImageFolder;

/// The paths of the files in `root`, sorted by bytes. Indexed.
Pipe file_lister(const Paths& root, const FileListerOptions& options = {});

/// {"image": bytes, "label": int, "key": relative path} for each image below a subfolder. Indexed.
/// `root` is a folder, a zip, or a folder inside a zip.
ImageFolder image_folder(const std::filesystem::path& root, const ImageFolderOptions& options = {});

/// The same for sound files, whose bytes are in the field "audio".
AudioFolder audio_folder(const std::filesystem::path& root, const ImageFolderOptions& options = {});

/// The same for videos. The field "video" holds the path, so that a decoder reads only the parts
/// that it needs. A zip's members have no path, and come as bytes.
VideoFolder video_folder(const std::filesystem::path& root, const ImageFolderOptions& options = {});

/// {"__key__": str, extension: value} for each sample of some tars. Indexed if all are plain and
/// local.
Pipe web_dataset(const Paths& paths, const WebDatasetOptions& options = {});

/// Each line as a str, each line's JSON value, and each row as a dict. They are streams unless the
/// options say `indexed`.
Pipe text_lines(const Paths& paths, const TextLinesOptions& options = {});
Pipe json_lines(const Paths& paths, const JsonLinesOptions& options = {});
Pipe csv(const Paths& paths, const CsvOptions& options = {});

/// A stream of the items of each file's JSON array.
Pipe json(const Paths& paths, const JsonOptions& options = {});

/// A stream of each Example or SequenceExample as a dict.
Pipe tf_record(const Paths& paths, const TFRecordOptions& options = {});

/// The rows of the arrays in .npy files, as tensors. Indexed.
Pipe npy(const Paths& paths, const NpyOptions& options = {});

/// Windows of `seq_len` tokens, as int64 tensors, from files of little-endian integers.
/// The tokens after a file's last whole window are not used. Indexed.
Pipe token_file(const Paths& paths, DType dtype, std::int64_t seq_len,
                const TokenFileOptions& options = {});

/// Each document of Megatron-LM's .bin and .idx pairs, as an int64 tensor. A path may be either
/// file, or their prefix. Indexed.
Pipe megatron(const Paths& paths);

/// A function for `map`, from a path to the bytes of its file. The path is relative to `root`,
/// which is a folder, a zip or a URL, and must not leave it. Without a root, it may be any path or
/// URL.
FunctionPtr read_file(const std::filesystem::path& root = {}, const ReadFileOptions& options = {});

}  // namespace feedline
