#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// Calls `work` for 0 to count - 1 on a few short-lived threads, this one among them, so that their
/// waits for storage overlap. An error or an interrupt stops them all and is thrown here.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                          std::size_t threads = 8);

/// The same for each of some local files, on more threads if their storage has proved slow.
void for_each_in_parallel(const std::vector<FileInfo>& files,
                          const std::function<void(std::size_t)>& work);

}  // namespace feedline::io
