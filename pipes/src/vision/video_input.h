#pragma once

#include <functional>
#include <string_view>

#include "feedline/core/value.h"
#include "feedline/io/internal/video.h"

namespace feedline::vision {

/// Shows the video that `input` stands for to `use`, and adds its path, if it has one, to a
/// DataError. `caller` starts the message of a TypeError.
void with_video(const Value& input, std::string_view caller,
                const std::function<void(const io::VideoSource&)>& use);

}  // namespace feedline::vision
