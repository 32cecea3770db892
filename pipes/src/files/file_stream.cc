#include "feedline/pipes/internal/file_stream.h"

#include <fmt/core.h>

#include "files/file_cursor.h"
#include "files/fingerprint.h"

namespace feedline::engine {
namespace {

class FileStream final : public Node, public Streamed, public Describing {
 public:
  FileStream(std::vector<io::FileInfo> files, FileFormat format)
      : Node({.name = format.name,
              .relation = Relation::kSource,
              .signature = fmt::format("{}({})", format.name, format.arguments),
              .data = fingerprint(files),
              .kind = kind::Source{.files = files.size()}}),
        files_(std::move(files)),
        format_(std::move(format)) {}

  CursorPtr open(const Context& context) const override {
    return open_files(context, files_, format_);
  }

  std::string describe(const Origin& origin, const Column& column) const override {
    const io::FileInfo& file = files_.at(origin.file);
    // Damage to a file is no record of it.
    if (origin.record == 0) return file.name;
    std::string place;
    if (format_.describe) place = format_.describe(file, origin.file, origin.record, column);
    return place.empty() ? fmt::format("{}, {} {}", file.name, format_.unit, origin.record) : place;
  }

 private:
  std::vector<io::FileInfo> files_;
  FileFormat format_;
};

}  // namespace

Pipe file_stream(std::vector<io::FileInfo> files, FileFormat format) {
  return Pipe(std::make_shared<FileStream>(std::move(files), std::move(format)));
}

}  // namespace feedline::engine
