#pragma once

#include <cstdint>
#include <memory>

#include "feedline/io/internal/seek_cache.h"

namespace feedline::vision {

/// The cache that `DecodeOptions::seek_cache_bytes` asks for. Null for 0.
std::shared_ptr<io::SeekCache> seek_cache_of(std::int64_t max_bytes);

}  // namespace feedline::vision
