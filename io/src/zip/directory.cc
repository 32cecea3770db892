// libzip reads the directory. One of its handles serves one thread and holds the whole directory,
// so none is kept for reading the members.

#include "zip/directory.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <optional>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"

namespace feedline::io {
namespace {

/// Gives libzip the bytes of a file, local or remote.
class ZipInput {
 public:
  explicit ZipInput(const FileInfo& zip) : size_(zip.size), file_(open_file(zip)) {}

  static zip_int64_t serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& input = *static_cast<ZipInput*>(self);
    try {
      return input.answer(data, size, command);
    } catch (...) {
      input.failure = std::current_exception();
      return -1;
    }
  }

  /// Where a member's header lies. libzip has no call for that, but seeks there first to open the
  /// member. That seek is refused, so that nothing is read.
  std::optional<std::uint64_t> locate(zip_t* archive, zip_uint64_t index) {
    locating_ = true;
    sought_.reset();
    if (zip_file_t* opened = zip_fopen_index(archive, index, ZIP_FL_COMPRESSED)) zip_fclose(opened);
    return sought_;
  }

  /// What a read has thrown.
  std::exception_ptr failure;

 private:
  static constexpr std::uint64_t kChunk = std::uint64_t{1} << 20U;

  zip_int64_t answer(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = size_;
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_SEEK:
        return seek(zip_source_seek_compute_offset(position_, size_, data, size, &error_));
      case ZIP_SOURCE_READ:
        return static_cast<zip_int64_t>(read(data, size));
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, size);
      default:
        return 0;
    }
  }

  zip_int64_t seek(zip_int64_t offset) {
    if (offset < 0) return -1;
    position_ = static_cast<std::uint64_t>(offset);
    if (locating_ && !sought_) sought_ = position_;
    return locating_ ? -1 : 0;
  }

  std::uint64_t read(void* out, std::uint64_t size) {
    if (position_ == size_) return 0;
    if (position_ < chunk_start_ || position_ - chunk_start_ >= chunk_.size()) {
      check_interrupt();
      chunk_start_ = position_;
      chunk_.resize(std::min(kChunk, size_ - position_));
      file_->read_at(chunk_start_, chunk_);
    }
    size = std::min(size, chunk_start_ + chunk_.size() - position_);
    std::memcpy(out, chunk_.data() + (position_ - chunk_start_), size);
    position_ += size;
    return size;
  }

  std::uint64_t size_;
  std::unique_ptr<File> file_;
  std::uint64_t position_ = 0;
  std::vector<std::byte> chunk_;
  std::uint64_t chunk_start_ = 0;
  bool locating_ = false;
  std::optional<std::uint64_t> sought_;
  zip_error_t error_{.zip_err = ZIP_ER_SEEK, .sys_err = 0, .str = nullptr};
};

using ZipHandle = std::unique_ptr<zip_t, void (*)(zip_t*)>;

ZipHandle open_archive(ZipInput& input) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_function_create(ZipInput::serve, &input, &error);
  if (source == nullptr) throw std::bad_alloc();
  ZipHandle archive(zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  const std::string problem = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) zip_source_free(source);
  if (input.failure) std::rethrow_exception(input.failure);
  if (!archive) throw DataError("the zip is cut or damaged: " + problem);
  return archive;
}

ZipMember member_of(zip_t* archive, zip_uint64_t index, ZipInput& input) {
  zip_stat_t status;
  zip_uint8_t system = 0;
  zip_uint32_t attributes = 0;
  if (zip_stat_index(archive, index, 0, &status) != 0 ||
      zip_file_get_external_attributes(archive, index, 0, &system, &attributes) != 0) {
    throw DataError(fmt::format("the zip is damaged: {}", zip_strerror(archive)));
  }
  ZipMember member{.name = status.name,
                   .method = status.comp_method,
                   .packed_size = status.comp_size,
                   .size = status.size,
                   .checksum = status.crc};
  // Some of Windows' tools write its own separator.
  if (system != ZIP_OPSYS_UNIX) std::ranges::replace(member.name, '\\', '/');
  while (member.name.starts_with("./") || member.name.starts_with('/')) member.name.erase(0, 1);
  if (status.encryption_method != ZIP_EM_NONE) {
    member.kind = ZipMember::Kind::kEncrypted;
  } else if (system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> 16U)) {
    member.kind = ZipMember::Kind::kLink;
  } else {
    member.header_offset = input.locate(archive, index).value_or(FileInfo::kUnknownSize);
  }
  return member;
}

}  // namespace

std::vector<ZipMember> read_zip_directory(const FileInfo& zip) {
  if (zip.size == FileInfo::kUnknownSize) {
    throw DataError("the server does not give the file's size, which a zip needs");
  }
  ZipInput input(zip);
  const ZipHandle archive = open_archive(input);
  std::vector<ZipMember> members(static_cast<std::size_t>(zip_get_num_entries(archive.get(), 0)));
  for (std::size_t index = 0; index < members.size(); ++index) {
    check_interrupt();
    members[index] = member_of(archive.get(), index, input);
  }
  return members;
}

}  // namespace feedline::io
