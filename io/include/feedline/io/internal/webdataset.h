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

/// Called with the number and the key of each sample that a stream reaches.
using KeyObserver = std::function<void(std::uint64_t number, const std::string& key)>;

/// Reads the samples of a tar that may be compressed or remote.
RecordReaderPtr read_webdataset(const FileInfo& file, const WebDatasetOptions& options,
                                KeyObserver observer = {});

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

  /// The sample's key, which is empty for the one that stands for damage.
  std::string key(std::uint64_t sample) const;

  /// `info` and `file` are the tar. Throws a DataError that names the file and the member.
  /// It passes over members whose extension does not start with `only`.
  Value read(std::uint64_t sample, const FileInfo& info, const File& file,
             const WebDatasetOptions& options, std::string_view only = {}) const;

 private:
  TarIndex(std::shared_ptr<const Table> table, const FileInfo& file);

  std::shared_ptr<const Table> table_;
  std::uint64_t digest_ = 0;
  std::optional<DataError> damage_;
};

}  // namespace feedline::io
