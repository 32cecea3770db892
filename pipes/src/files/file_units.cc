#include "files/file_units.h"

#include <algorithm>

namespace feedline::engine {
namespace {

// All these figures decide the order of samples, so saved states depend on them.

/// A few files with less than this for each lane are not split. Lanes of a handful of records
/// cannot be equal, whereas a stride over a `cycle` makes them so, and reading it all costs little.
constexpr std::uint64_t kLeastLaneBytes = 4096;
constexpr std::uint64_t kLeastLaneRecords = 16;

constexpr std::size_t kInterleavedFiles = 4;
/// Neighbouring parts are often alike, so more of them take turns, as far as those that all lanes
/// have open stay within about this size.
constexpr std::size_t kInterleavedParts = 16;
constexpr std::uint64_t kOpenPartBytes = std::uint64_t{256} << 20U;

/// By how much a compressed file grows, if no other file of the stream says.
constexpr double kUsualGrowth = 4;
/// From this size on, files of like contents grow about alike. One that claims to grow much less
/// than the others has several frames, and states the size of only one. One that claims far more is
/// damaged.
constexpr std::uint64_t kSteadyBytes = std::uint64_t{64} << 10U;
constexpr double kLeastGrowth = 0.67;
constexpr double kMostGrowth = 4;

/// For a file whose server does not give a size, if no other has one.
constexpr std::uint64_t kUsualBytes = std::uint64_t{1} << 30U;
/// It keeps the sum of all weights from overflowing.
constexpr std::uint64_t kMostWeight = std::uint64_t{1} << 40U;

bool has_size(const io::FileInfo& file) { return file.size != io::FileInfo::kUnknownSize; }

double median_growth(const std::vector<io::FileInfo>& files,
                     const std::vector<std::optional<std::uint64_t>>& unpacked) {
  std::vector<double> growths;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!unpacked[i] || *unpacked[i] == files[i].size) continue;
    growths.push_back(static_cast<double>(*unpacked[i]) / static_cast<double>(files[i].size));
  }
  if (growths.empty()) return kUsualGrowth;
  const auto middle = growths.begin() + static_cast<std::ptrdiff_t>((growths.size() - 1) / 2);
  std::ranges::nth_element(growths, middle);
  return *middle;
}

std::uint64_t weight_of(std::uint64_t size, std::optional<std::uint64_t> unpacked, double growth) {
  const double guess = static_cast<double>(size) * growth;
  const auto stated = static_cast<double>(unpacked.value_or(0));
  const bool is_likely = stated > guess * kLeastGrowth && stated < guess * kMostGrowth;
  const bool is_known = unpacked && (*unpacked == size || size < kSteadyBytes || is_likely);
  const double weight = is_known ? stated : guess;
  return static_cast<std::uint64_t>(std::clamp(weight, 1.0, static_cast<double>(kMostWeight)));
}

}  // namespace

FileUnits FileUnits::of_files(const std::vector<io::FileInfo>& files,
                              const std::vector<std::optional<std::uint64_t>>& unpacked) {
  FileUnits units{.all = of_version_1(files.size()).all};
  const double growth = median_growth(files, unpacked);
  std::uint64_t sized = 0;
  for (FileUnit& unit : units.all) {
    if (!has_size(files[unit.file])) continue;
    unit.weight = weight_of(files[unit.file].size, unpacked[unit.file], growth);
    units.weight += unit.weight;
    ++sized;
  }
  const std::uint64_t mean = sized == 0 ? kUsualBytes : units.weight / sized;
  for (FileUnit& unit : units.all) {
    if (!has_size(files[unit.file])) units.weight += unit.weight = mean;
  }
  return units;
}

FileUnits FileUnits::of_parts(const std::vector<io::FileInfo>& files, const FileFormat& format) {
  FileUnits units{Kind::kParts};
  for (std::uint32_t file = 0; file < files.size(); ++file) {
    if (has_size(files[file])) units.bytes += files[file].size;
    if (!format.parts[file]) {
      units.all.push_back({file});
      continue;
    }
    std::uint64_t first = 0;
    for (const std::uint64_t records : *format.parts[file]) {
      if (records > 0) units.all.push_back({file, first, first + records, records});
      first += records;
    }
  }
  for (const FileUnit& unit : units.all) units.weight += unit.weight;
  return units;
}

FileUnits FileUnits::of_version_1(std::size_t files) {
  FileUnits units{.kind = Kind::kVersion1Files, .weight = files};
  for (std::uint32_t file = 0; file < files; ++file) units.all.push_back({file});
  return units;
}

bool FileUnits::are_dealt(std::uint64_t lanes) const {
  if (all.size() >= lanes) return true;
  // Every lane would read a single unit anyway, and a stride keeps its order.
  if (kind == Kind::kVersion1Files || all.size() <= 1) return false;
  return weight / lanes >= (kind == Kind::kParts ? kLeastLaneRecords : kLeastLaneBytes);
}

std::size_t FileUnits::interleaved(std::uint64_t lanes) const {
  if (kind != Kind::kParts || all.empty()) return kInterleavedFiles;
  return std::clamp<std::uint64_t>(kOpenPartBytes / lanes / (bytes / all.size() + 1),
                                   kInterleavedFiles, kInterleavedParts);
}

}  // namespace feedline::engine
