// Which of a sample's members give its `WebDatasetOptions::fields`.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "feedline/io/internal/webdataset.h"

namespace feedline::io {

/// Whether a member with this extension may be needed.
bool may_give_a_field(std::string_view extension, const WebDatasetOptions& options);

/// For each field, its member's place in `names`. Throws a DataError that names the sample.
std::vector<std::size_t> members_of_fields(const FileInfo& file, const MemberNames& names,
                                           const WebDatasetOptions& options);

}  // namespace feedline::io
