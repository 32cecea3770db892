// Which files of a folder hold a dataset's rows, by the conventions of Hugging Face's `datasets`.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "feedline/core/json.h"
#include "feedline/io/internal/paths.h"
#include "feedline/pipes/internal/table_source.h"
#include "files/checks.h"

namespace feedline::engine {
namespace {

using Files = std::vector<io::FileInfo>;

std::string_view folder_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }
std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

const io::FileInfo* named(const Files& files, std::string_view name) {
  const auto found =
      std::ranges::find(files, name, [](const io::FileInfo& file) { return last_part(file.name); });
  return found == files.end() ? nullptr : &*found;
}

/// A field of the JSON object in one of `files`. None if the file or the field is not there.
Value field_in(const Files& files, std::string_view name, const char* field) {
  const io::FileInfo* info = named(files, name);
  if (info == nullptr) return {};
  const Value json = inspect(*info, [&](const io::File& file) {
    const Buffer text = Buffer::allocate(info->size);
    file.read_at(0, text.span());
    return parse_json(text.view());
  });
  const Value* value = json.is(Value::Kind::kDict) ? json.as_dict().find(field) : nullptr;
  return value != nullptr ? *value : Value();
}

[[noreturn]] void refuse_splits(std::string_view folder, const List& splits,
                                std::string_view example) {
  throw std::invalid_argument(
      fmt::format("{} holds the splits {}. Name the one that you want, as in \"{}{}\".", folder,
                  to_string(splits), folder, example));
}

/// The files that `save_to_disk` has listed.
Files saved_files(const Files& files, const List& listed) {
  Files result;
  for (const Value& entry : listed) {
    const Value* name = entry.is(Value::Kind::kDict) ? entry.as_dict().find("filename") : nullptr;
    const io::FileInfo* file =
        name != nullptr && name->is(Value::Kind::kStr) ? named(files, name->as_str()) : nullptr;
    if (file == nullptr) {
      throw DataError(fmt::format("it lists {}, which is not there",
                                  to_string(name != nullptr ? *name : entry)),
                      named(files, "state.json")->name);
    }
    result.push_back(*file);
  }
  return result;
}

/// A cache has NAME-SPLIT.arrow, or NAME-SPLIT-00000-of-00002.arrow and so on. What `map` and
/// `shuffle` have made lies beside those.
Files cached_files(const Files& files, const Value& splits, const Value& dataset) {
  const std::string stem = dataset.is(Value::Kind::kStr) ? std::string(dataset.as_str()) : "*";
  const std::string_view folder = folder_part(files[0].name);
  Files result;
  List found;
  for (const auto& [split, details] : splits.as_dict()) {
    const std::string start = fmt::format("{}-{}", stem, split.as_str());
    const std::size_t before = result.size();
    std::ranges::copy_if(files, std::back_inserter(result), [&](const io::FileInfo& file) {
      const std::string name(last_part(file.name));
      return io::matches(start + ".arrow", name) || io::matches(start + "-*-of-*.arrow", name);
    });
    if (result.size() > before) found.push_back(split);
  }
  if (found.size() > 1) refuse_splits(folder, found, fmt::format("*-{}*.arrow", found[0].as_str()));
  if (result.empty()) return result;
  const std::string_view first = last_part(result[0].name);
  if (const std::size_t of = first.rfind("-of-"); of != first.npos) {
    const std::string count = fmt::format("-of-{:05}.arrow", result.size());
    if (first.substr(of) != count &&
        !first.ends_with(fmt::format("-{}.arrow", found[0].as_str()))) {
      throw DataError(fmt::format("only {} of the files like {} are there", result.size(), first),
                      std::string(folder));
    }
  }
  return result;
}

/// Nothing unless `files`, all those of one folder, are a dataset of Hugging Face's.
Files dataset_files(const Files& files) {
  const Value splits = field_in(files, "dataset_dict.json", "splits");
  if (splits.is_sequence() && splits.as_list().size() > 1 && splits[0].is(Value::Kind::kStr)) {
    refuse_splits(folder_part(files[0].name), splits.as_list(), splits[0].as_str());
  }
  if (named(files, "dataset_info.json") == nullptr) return {};
  const Value listed = field_in(files, "state.json", "_data_files");
  if (listed.is_sequence()) return saved_files(files, listed.as_list());
  const Value cached = field_in(files, "dataset_info.json", "splits");
  if (!cached.is(Value::Kind::kDict)) return {};
  return cached_files(files, cached, field_in(files, "dataset_info.json", "dataset_name"));
}

Files arrow_files_in(const io::FileInfo& folder) {
  const auto is_left_out = [&](const io::FileInfo& file) {
    const std::string_view below = std::string_view(file.name).substr(folder.name.size());
    return io::is_hidden(below) || below.find(".incomplete/") != below.npos;
  };
  std::map<std::string, Files, std::less<>> datasets;
  for (const io::FileInfo& file : io::file_system_for(folder.path).list(folder, true)) {
    if (!is_left_out(file)) datasets[std::string(folder_part(file.name))].push_back(file);
  }
  std::string_view first_cache;
  for (auto& [name, files] : datasets) {
    std::ranges::sort(files, {}, &io::FileInfo::name);
    const bool is_saved = named(files, "state.json") != nullptr;
    files = dataset_files(files);
    if (files.empty() || is_saved) continue;
    // Two caches are other datasets, or other versions of one.
    if (!first_cache.empty()) {
      throw std::invalid_argument(fmt::format(
          "{} holds several cached datasets, such as {} and {}. Name the one that you want.",
          folder.name, first_cache, name));
    }
    first_cache = name;
  }
  std::erase_if(datasets, [](const auto& entry) { return entry.second.empty(); });

  Files result;
  const std::string& pattern = io::is_url(folder.path) ? folder.path : folder.name;
  for (const io::FileInfo& file :
       io::find_files({pattern}, {"arrow", "arrows", "feather", "ipc"})) {
    if (const auto dataset = datasets.find(folder_part(file.name)); dataset != datasets.end()) {
      std::ranges::move(std::exchange(dataset->second, {}), std::back_inserter(result));
    } else if (!is_left_out(file)) {
      result.push_back(file);
    }
  }
  if (result.empty()) throw std::invalid_argument(folder.name + " has only incomplete datasets");
  return result;
}

}  // namespace

std::vector<io::FileInfo> find_arrow_files(const std::vector<std::string>& patterns) {
  return io::find_paths(patterns, arrow_files_in);
}

}  // namespace feedline::engine
