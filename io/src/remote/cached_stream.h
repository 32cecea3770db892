#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "feedline/io/internal/file.h"
#include "remote/cache.h"

namespace feedline::io::remote {

/// Starts a download at an offset.
using StartDownload = std::function<StreamPtr(std::uint64_t offset)>;

/// Reads `entry` from `offset` on, following whoever writes it. If nobody does, it fills the entry
/// from `source`, at the network's pace. If the entry fails, it reads on from `source` directly.
StreamPtr cached_stream(std::unique_ptr<CacheEntry> entry, StartDownload source,
                        std::uint64_t offset);

}  // namespace feedline::io::remote
