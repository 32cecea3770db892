#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/records.h"

namespace feedline::io {

class Table;

/// What a sample's members are called: `key`, a dot, and each of `extensions`.
struct MemberNames {
  std::string key;
  std::vector<std::string> extensions;
};

/// `options` with each field's extensions in the form that the readers compare. Throws
/// `std::invalid_argument`.
WebDatasetOptions with_checked_fields(WebDatasetOptions options);

/// The member that gives `field` of the sample, as in "a.tar, member 17.png". If there is none, it
/// names the sample and all its members. Without a field, it names only the sample.
std::string describe_member(const FileInfo& file, const MemberNames& names,
                            std::optional<std::string_view> field,
                            const WebDatasetOptions& options);

/// Called with the number and the names of each sample that a stream reads.
using NamesObserver = std::function<void(std::uint64_t number, const MemberNames& names)>;

/// Reads the samples of a tar that may be compressed or remote.
RecordReaderPtr read_webdataset(const FileInfo& file, const WebDatasetOptions& options,
                                NamesObserver observer = {});

/// Where the samples of a plain, local tar lie. Immutable, and cheap to copy.
///
/// The index of a damaged tar has the samples before the damage and one more, which is a DataError
/// to read. The damage so counts as one bad sample, as it does in a stream.
class TarIndex {
 public:
  /// One for each file, taken from the user's cache, or else built and saved there.
  static std::vector<TarIndex> open(const std::vector<FileInfo>& files);

  std::uint64_t size() const;

  /// A hash of the members' names and sizes.
  std::uint64_t digest() const noexcept { return digest_; }

  /// The key is empty for the sample that stands for damage.
  MemberNames names(std::uint64_t sample) const;

  /// `info` and `file` are the tar. Throws a DataError that names the file and the member.
  /// Without `options.fields`, it passes over members whose extension does not start with `only`.
  Value read(std::uint64_t sample, const FileInfo& info, const File& file,
             const WebDatasetOptions& options, std::string_view only = {}) const;

 private:
  TarIndex(std::shared_ptr<const Table> table, const FileInfo& file);

  std::shared_ptr<const Table> table_;
  std::uint64_t digest_ = 0;
  std::optional<DataError> damage_;
};

}  // namespace feedline::io
