#include <fmt/core.h>

#include <mutex>
#include <unordered_map>

#include "feedline/core/internal/digest.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/webdataset.h"
#include "index/index_cache.h"
#include "index/parallel.h"
#include "tar/fields.h"
#include "tar/members.h"

// A row is a sample's key, and then for each member its extension, its `Storage`, and either an
// offset and a size or the text of a problem. The summary is the tar's stamp, the digest, and the
// problem and place of any damage.

namespace feedline::io {
namespace {

enum Storage : std::uint8_t { kPlain, kSparse, kUnreadable };

/// Where a file's data lies. A sparse file is read again from its header.
struct Extent {
  Storage storage;
  std::uint64_t offset;
  std::uint64_t size;
};

class TarScan {
 public:
  explicit TarScan(const FileInfo& file) : file_(file), tar_(BufferedInput::skim(file)) {}

  TablePtr run(const std::string& stamp) && {
    std::string problem;
    try {
      while (const auto member = tar_.next()) add(*member);
    } catch (const DataError& error) {
      // A failed read does not mean that the tar is damaged, so it must not be saved in the index.
      if (tar_.input_failed()) throw error.at(file_.name);
      problem = error.problem();
    }
    Table::Builder table;
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      // The sample that the damage interrupts may lack members.
      if (problem.empty() || i != latest_) table.add(samples_[i]);
    }
    return std::move(table).finish(
        RowWriter().text(stamp).number(digest_.value()).text(problem).text(tar_.place()));
  }

 private:
  void add(const TarMember& member) {
    const auto extent = locate(member);
    const auto name = sample_part(member);
    if (!name) return;
    const auto [entry, fresh] = sample_of_key_.try_emplace(name->key, samples_.size());
    if (fresh) samples_.emplace_back().text(name->key);
    latest_ = entry->second;
    RowWriter& row = samples_[latest_].text(name->extension);
    if (extent) {
      row.number(extent->storage).number(extent->offset).number(extent->size);
    } else {
      row.number(kUnreadable).text(link_problem(member));
    }
    digest_.add_text(member.name).add_number(extent ? extent->size : 0);
  }

  /// Also notes the member, since a later hard link may name it.
  std::optional<Extent> locate(const TarMember& member) {
    Extent extent{kPlain, member.data_offset, member.size};
    if (member.sparse) extent = {kSparse, member.header_offset, member.size};
    if (member.kind == TarMember::Kind::kHardLink) {
      const auto target = extent_of_name_.find(member.link);
      if (target == extent_of_name_.end()) return std::nullopt;
      extent = target->second;
    } else if (member.kind != TarMember::Kind::kFile) {
      return std::nullopt;
    }
    extent_of_name_.try_emplace(member.name, extent);
    return extent;
  }

  const FileInfo& file_;
  TarReader tar_;
  std::vector<RowWriter> samples_;
  std::size_t latest_ = 0;
  std::unordered_map<std::string, std::size_t> sample_of_key_;
  std::unordered_map<std::string, Extent> extent_of_name_;
  Digest digest_;
};

Buffer read_member(RowReader& row, const FileInfo& info, const File& file, std::uint64_t limit) {
  const std::uint64_t storage = row.number();
  if (storage == kUnreadable) throw DataError(std::string(row.text()));
  const std::uint64_t offset = row.number();
  const std::uint64_t size = row.number();
  if (size > limit) throw too_large("the member", limit);
  if (storage == kSparse) {
    TarReader tar(BufferedInput::skim(info), offset);
    const auto member = tar.next();
    if (!member || member->size != size) throw damaged_index();
    return tar.read();
  }
  Buffer contents = Buffer::allocate(size);
  file.read_at(offset, contents.span());
  return contents;
}

/// Returns the member's size.
std::uint64_t skip_member(RowReader& row) {
  if (row.number() == kUnreadable) {
    row.text();
    return 0;
  }
  row.number();
  return row.number();
}

RowReader at_member(RowReader members, std::size_t place) {
  for (; place > 0; --place) {
    members.text();
    skip_member(members);
  }
  return members;
}

/// Refuses a sample whose members are too large together, before any of them is read.
void expect_room(RowReader row, const FileInfo& info, const WebDatasetOptions& options,
                 std::string_view only) {
  const std::uint64_t limit = options.max_record_bytes;
  const std::string_view key = row.text();
  SampleBudget budget(limit);
  try {
    while (!row.at_end()) {
      const std::string_view extension = row.text();
      const bool wanted = extension.starts_with(only) && may_give_a_field(extension, options);
      // A member that is too large alone has an error of its own.
      if (const std::uint64_t size = skip_member(row); wanted && size <= limit) {
        budget.add_read(size);
      }
    }
  } catch (const DataError& error) {
    throw error.at(sample_place(info, key));
  }
}

}  // namespace

std::vector<TarIndex> TarIndex::open(const std::vector<FileInfo>& files) {
  std::vector<TablePtr> tables(files.size());
  std::once_flag settled;
  for_each_in_parallel(files, [&](std::size_t i) {
    tables[i] = index_of_file(files[i], "tar1", settled,
                              [&](const auto& stamp) { return TarScan(files[i]).run(stamp); });
  });
  std::vector<TarIndex> indexes;
  indexes.reserve(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) indexes.push_back({tables[i], files[i]});
  return indexes;
}

TarIndex::TarIndex(std::shared_ptr<const Table> table, const FileInfo& file)
    : table_(std::move(table)) {
  RowReader summary = table_->summary();
  summary.text();
  digest_ = summary.number();
  const std::string_view problem = summary.text();
  const std::string_view place = summary.text();
  if (problem.empty()) return;
  damage_ = DataError(std::string(problem),
                      place.empty() ? file.name : fmt::format("{}, {}", file.name, place));
  warn(fmt::format("{}. An epoch will fail when it comes to this.", damage_->what()));
}

std::uint64_t TarIndex::size() const { return table_->size() + (damage_ ? 1 : 0); }

MemberNames TarIndex::names(std::uint64_t sample) const {
  if (sample >= table_->size()) return {};
  RowReader row = (*table_)[sample];
  MemberNames names{std::string(row.text()), {}};
  for (; !row.at_end(); skip_member(row)) names.extensions.emplace_back(row.text());
  return names;
}

Value TarIndex::read(std::uint64_t sample, const FileInfo& info, const File& file,
                     const WebDatasetOptions& options, std::string_view only) const {
  if (sample == table_->size()) throw DataError(*damage_);
  RowReader row = (*table_)[sample];
  expect_room(row, info, options, only);
  SampleBuilder builder(info, row.text(), options);
  if (!options.fields.empty()) {
    const auto members = members_of_fields(info, names(sample), options);
    for (std::size_t i = 0; i < members.size(); ++i) {
      RowReader member = at_member(row, members[i]);
      builder.add(
          member.text(), [&] { return read_member(member, info, file, options.max_record_bytes); },
          &options.fields[i].first);
    }
    return std::move(builder).finish();
  }
  while (!row.at_end()) {
    const std::string_view extension = row.text();
    if (extension.starts_with(only)) {
      builder.add(extension,
                  [&] { return read_member(row, info, file, options.max_record_bytes); });
    } else {
      skip_member(row);
    }
  }
  return std::move(builder).finish();
}

}  // namespace feedline::io
