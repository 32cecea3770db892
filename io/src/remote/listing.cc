#include "feedline/io/internal/listing.h"

#include <utility>

#include "feedline/core/internal/digest.h"
#include "index/table.h"

namespace feedline::io {
namespace {

thread_local Listing* current_listing = nullptr;

std::string key_of(std::string_view question) { return Digest().add_text(question).hex(); }

void write_files(RowWriter& row, const std::vector<FileInfo>& files) {
  row.number(files.size());
  for (const FileInfo& file : files) {
    row.text(file.path).number(file.size).text(file.version).number(file.folder ? 1 : 0);
  }
}

Listing::Answer read_files(RowReader& row) {
  std::vector<FileInfo> files;
  for (std::uint64_t count = row.number(); count > 0; --count) {
    files.push_back(
        {std::string(row.text()), {}, row.number(), std::string(row.text()), row.number() != 0});
  }
  return std::make_shared<const std::vector<FileInfo>>(std::move(files));
}

}  // namespace

Listing::Listing() : outer_(current_listing) {
  if (outer_ == nullptr) current_listing = this;
}

Listing::Listing(std::string_view saved) : outer_(current_listing) {
  for (RowReader row(saved); !row.at_end();) {
    std::string key(row.text());
    answers_[std::move(key)] = read_files(row);
  }
  current_listing = this;
}

Listing::~Listing() { current_listing = outer_; }

std::string Listing::save() const {
  RowWriter row;
  for (const auto& [key, files] : answers_) write_files(row.text(key), *files);
  return row.bytes();
}

std::string Listing::pack(const std::vector<FileInfo>& files) {
  RowWriter row;
  write_files(row, files);
  return row.bytes();
}

Listing::Answer Listing::unpack(std::string_view packed) {
  RowReader row(packed);
  return read_files(row);
}

Listing::Answer Listing::recall(std::string_view question) {
  if (current_listing == nullptr) return nullptr;
  const auto found = current_listing->answers_.find(key_of(question));
  return found == current_listing->answers_.end() ? nullptr : found->second;
}

Listing::Answer Listing::keep(std::string_view question, std::vector<FileInfo> answer) {
  Answer kept = std::make_shared<const std::vector<FileInfo>>(std::move(answer));
  if (current_listing != nullptr) current_listing->answers_[key_of(question)] = kept;
  return kept;
}

Listing::Answer Listing::once(std::string_view question,
                              const std::function<std::vector<FileInfo>()>& ask) {
  const Answer known = recall(question);
  return known ? known : keep(question, ask());
}

}  // namespace feedline::io
