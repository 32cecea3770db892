#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "feedline/io/internal/webdataset.h"
#include "formats/sample_budget.h"
#include "tar/tar_reader.h"

// WebDataset's rules for the members of a tar, which an index and a stream share.

namespace feedline::io {

struct MemberName {
  std::string key;
  std::string extension;
};

/// Splits a member's name at the first dot of its last part. Nothing if it belongs to no sample:
/// it is a folder or hidden, has no extension, or is metadata such as `__index__`.
std::optional<MemberName> sample_part(const TarMember& member);

/// Says why a link that stands for part of a sample has no contents.
std::string link_problem(const TarMember& link);

/// `extension` without a "gz" that is unpacked.
std::string_view unpacked_extension(std::string_view extension, const WebDatasetOptions& options);

DataError second_member(std::string_view field);

/// "file, member key.extension"
std::string member_place(const FileInfo& file, std::string_view key, std::string_view extension);

/// "file, sample key"
std::string sample_place(const FileInfo& file, std::string_view key);

/// Puts a sample together. Its errors name the file and the member.
class SampleBuilder {
 public:
  /// The arguments must outlive the builder.
  SampleBuilder(const FileInfo& file, std::string_view key, const WebDatasetOptions& options);

  /// Adds the member whose contents `load` returns, by default under its extension.
  void add(std::string_view extension, const std::function<Buffer()>& load,
           const std::string* field = nullptr);

  Value finish() && { return std::move(fields_); }

 private:
  const FileInfo& file_;
  std::string_view key_;
  const WebDatasetOptions& options_;
  SampleBudget budget_;
  Dict fields_;
};

}  // namespace feedline::io
