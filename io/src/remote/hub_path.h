#pragma once

#include <string>
#include <string_view>

namespace feedline::io::remote {

/// The parts of "hf://datasets/OWNER/NAME@REVISION/FILE".
struct HubPath {
  /// "datasets", "spaces", or "models", which a path may leave out.
  std::string kind;
  /// "OWNER/NAME".
  std::string repository;
  /// A branch, a tag or a commit.
  std::string revision = "main";
  /// Empty for the repository's root. Otherwise it may be a folder or a pattern too.
  std::string file{};

  /// Throws `std::invalid_argument`.
  static HubPath parse(std::string_view path);

  /// What `parse` turns into these parts.
  std::string text() const;

  /// Whether the revision is a commit's full hash.
  bool is_pinned() const;
};

}  // namespace feedline::io::remote
