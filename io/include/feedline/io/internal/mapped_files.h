#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/kept_files.h"

namespace feedline::io {

/// Throws DataError if a local file has changed or gone since it was looked up.
void verify_unchanged(const FileInfo& file);

/// Opens a dataset's files for many small reads, through memory maps where that pays: if all are
/// local, and together small enough to stay in the page cache. A map is made at its first use, and
/// holds no descriptor. Where storage is slow, files are also kept open. Thread-safe.
///
/// Touching the map of a file that was cut short raises SIGBUS. A handler turns that into an
/// ordinary read, which fails with a DataError, and passes any other SIGBUS on. If the program
/// replaces that handler, the maps are no longer used.
class MappedFiles {
 public:
  /// `files` must outlive it, as it must what it opens.
  explicit MappedFiles(const std::vector<FileInfo>& files);
  ~MappedFiles();
  MappedFiles(const MappedFiles&) = delete;
  MappedFiles& operator=(const MappedFiles&) = delete;

  /// A place in a file, and the memory for its bytes.
  struct Read {
    std::uint64_t offset;
    std::byte* out;
  };

  /// One task's use of the files. It asks only once whether the handler is still in place.
  class Use {
   public:
    explicit Use(const MappedFiles& files);

    /// Throws DataError.
    OpenFile open(std::size_t index) const;

    /// A hint that these bytes will soon be read. It opens nothing.
    void expect(std::size_t index, std::uint64_t offset, std::size_t size) const;

    /// Does many `reads` of `size` bytes each, which must lie within one file. Throws DataError.
    void gather(std::size_t index, std::span<const Read> reads, std::size_t size) const;

   private:
    const MappedFiles& files_;
    bool may_map_;
  };

 private:
  class Map;

  /// Null if the file cannot be mapped.
  const Map* map_of(std::size_t index) const;

  const std::vector<FileInfo>& files_;
  KeptFiles kept_{files_, KeptFiles::When::kSlow};
  /// Empty if none is to be mapped.
  mutable std::vector<std::atomic<Map*>> maps_;
};

/// Guards a map that any code may read at any time, so that no read can be left half way. If a page
/// has gone, the SIGBUS handler puts zeros in place of the whole map. So a reader must bear with
/// zeros, and ask `is_lost` before it trusts what it has read. Thread-safe.
class MapGuard {
 public:
  /// The map must be read-only, start on a page, and outlive the guard.
  MapGuard(void* start, std::size_t size);
  ~MapGuard();
  MapGuard(const MapGuard&) = delete;
  MapGuard& operator=(const MapGuard&) = delete;

  bool is_lost() const noexcept;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace feedline::io
