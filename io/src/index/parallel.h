#pragma once

#include <cstddef>
#include <functional>

namespace feedline::io {

/// Calls `work` for 0 to count - 1 on a few short-lived threads, this one among them, so that their
/// waits for storage overlap. An error or an interrupt stops them all and is thrown here.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                          std::size_t threads = 8);

}  // namespace feedline::io
