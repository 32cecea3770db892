#pragma once

#include <functional>
#include <string_view>

#include "feedline/core/value.h"
#include "feedline/io/internal/file_tree.h"
#include "feedline/io/internal/video.h"

namespace feedline::vision {

/// Shows the video or sound file that `input` stands for to `use`, and adds its path, if it has
/// one, to a DataError. `files` has no root. `caller` and `noun` are for messages.
void with_media(const Value& input, const io::FileTree& files, std::string_view caller,
                std::string_view noun, const std::function<void(const io::VideoSource&)>& use);

}  // namespace feedline::vision
