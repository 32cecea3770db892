// Finds what samples name on the Hub, without asking it for each.
#pragma once

#include <optional>
#include <string>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/lasting_listing.h"

namespace feedline::io::remote {

/// `path` at the commit that its revision stood for when `commits` first met it. It warns
/// if other ranks may have got another.
std::string pin_on_hub(const std::string& path, LastingListing& commits);

/// What is at `path`, which names a commit. The process lists each folder once.
std::optional<FileInfo> stat_on_hub(const std::string& path);

}  // namespace feedline::io::remote
