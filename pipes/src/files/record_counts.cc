#include "files/record_counts.h"

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/paths.h"
#include "files/checks.h"

namespace feedline::engine {
namespace {

// These figures decide the order of samples, so saved states depend on them.
constexpr std::uint64_t kSmallCorpusBytes = std::uint64_t{4} << 20U;
/// For files that do not state their unpacked size.
constexpr std::uint64_t kMostCountedBytes = std::uint64_t{64} << 20U;

struct Counted {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
};

/// It stops beyond `most_bytes`, or at damage, which the lane that reads the file will report.
Counted count_in_file(const io::FileInfo& file, std::uint32_t place, const FileFormat& format,
                      std::uint64_t most_bytes) {
  Counted counted;
  try {
    for (const auto reader = format.open(file, place); counted.bytes <= most_bytes;) {
      io::check_interrupt();
      const auto record = reader->next();
      if (!record) break;
      // A bad record does not say where it ends.
      counted = {counted.records + 1, std::max(counted.bytes + 1, record->end.offset)};
    }
  } catch (const DataError& error) {
    if (!error.skippable()) throw error.at(file.name);
    // Ranks must count alike, so this throws for a file that has changed or is gone.
    head_of(file);
  }
  return counted;
}

}  // namespace

bool are_worth_counting(const std::vector<io::FileInfo>& files, const FileFormat& format,
                        const std::vector<std::optional<std::uint64_t>>& unpacked) {
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::uint64_t size = unpacked[i].value_or(files[i].size);
    if (io::is_url(files[i].path) || size > kSmallCorpusBytes - bytes) return false;
    bytes += size;
  }
  return files.size() > 1 && format.unit == "line";
}

FileUnits weighed_by_records(FileUnits units, const std::vector<io::FileInfo>& files,
                             const FileFormat& format) {
  std::vector<std::uint64_t> records;
  Counted all;
  for (const FileUnit& unit : units.all) {
    const Counted own =
        count_in_file(files[unit.file], unit.file, format, kMostCountedBytes - all.bytes);
    if (own.bytes > kMostCountedBytes - all.bytes) return units;
    records.push_back(own.records);
    all = {all.records + own.records, all.bytes + own.bytes};
  }
  if (all.records == 0) return units;
  // The deal's tolerances are in bytes.
  const std::uint64_t mean = all.bytes / all.records;
  units.weight = 0;
  for (FileUnit& unit : units.all) {
    unit.weight = std::max<std::uint64_t>(records[unit.file] * mean, 1);
    units.weight += unit.weight;
  }
  return units;
}

}  // namespace feedline::engine
