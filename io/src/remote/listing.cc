#include "feedline/io/internal/listing.h"

#include <utility>

#include "feedline/core/internal/digest.h"
#include "index/table.h"

namespace feedline::io {
namespace {

thread_local Listing* current_listing = nullptr;

std::string key_of(std::string_view question) { return Digest().add_text(question).hex(); }

}  // namespace

Listing::Listing() : outer_(current_listing) {
  if (outer_ == nullptr) current_listing = this;
}

Listing::Listing(std::string_view saved) : outer_(current_listing) {
  for (RowReader row(saved); !row.at_end();) {
    std::string key(row.text());
    std::vector<FileInfo> files;
    for (std::uint64_t count = row.number(); count > 0; --count) {
      files.push_back(
          {std::string(row.text()), {}, row.number(), std::string(row.text()), row.number() != 0});
    }
    answers_[std::move(key)] = std::make_shared<const std::vector<FileInfo>>(std::move(files));
  }
  current_listing = this;
}

Listing::~Listing() { current_listing = outer_; }

std::string Listing::save() const {
  RowWriter row;
  for (const auto& [key, files] : answers_) {
    row.text(key).number(files->size());
    for (const FileInfo& file : *files) {
      row.text(file.path).number(file.size).text(file.version).number(file.folder ? 1 : 0);
    }
  }
  return row.bytes();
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
