#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace feedline::io::remote {

/// Enough of a file's start for `warn_of_unproven_end`: one tar header.
inline constexpr std::size_t kFormatSignatureSize = 512;

/// For a download that ended only by the server's hanging up, as it would if it were cut. Warns
/// once for each server, unless the file's `start` shows a format that marks its own end. `name` is
/// the file's URL without secrets.
void warn_of_unproven_end(const std::string& name, std::string_view start);

}  // namespace feedline::io::remote
