#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/file.h"

namespace feedline::engine {

using EndsObserver =
    std::function<void(std::size_t file, std::string_view head, std::string_view tail)>;

/// `Traits::data` for a source that reads `files`, as in "3 files of 812 bytes, 5f0c...".
///
/// It stays the same when the files are copied or mounted elsewhere, so it covers their names below
/// their common folder, their sizes, and a little from both ends of each (a remote file's version
/// instead). `digest` holds whatever else the source knows of them. `observer` is shown the ends.
std::string fingerprint(const std::vector<io::FileInfo>& files, Digest digest = {},
                        const EndsObserver& observer = nullptr);

/// A digest of only the files' names below their common folder, and of their sizes.
Digest digest_listing(const std::vector<io::FileInfo>& files, Digest digest = {});

}  // namespace feedline::engine
