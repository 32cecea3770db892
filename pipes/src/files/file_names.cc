#include "files/file_names.h"

#include <algorithm>
#include <filesystem>
#include <memory>

namespace feedline::engine {
namespace {

std::string location_of(const io::FileInfo& file) {
  if (io::is_url(file.path)) return file.name;
  return std::filesystem::path(file.path).lexically_normal();
}

}  // namespace

FileNames names_of(const std::vector<io::FileInfo>& files) {
  if (files.empty()) return {};
  const auto locations = std::make_shared<std::vector<std::string>>();
  std::ranges::transform(files, std::back_inserter(*locations), location_of);
  std::string_view common = locations->front();
  for (const std::string& location : *locations) {
    common = {common.begin(), std::ranges::mismatch(common, location).in1};
  }
  return {.count = files.size(),
          .location = [locations](std::uint64_t place) { return locations->at(place); },
          .folder = std::string(common.substr(0, common.rfind('/') + 1))};
}

}  // namespace feedline::engine
