#pragma once

#include "feedline/core/value.h"
#include "feedline/io/video_options.h"
#include "feedline/pipes/function.h"

/// Clips from videos, through the system's FFmpeg. A clip is a uint8 tensor of shape (T, C, H, W).
/// The transforms of `vision` take clips, make one draw for all frames, and fuse with `decode`.
///
/// A video is given as its file's bytes, as a path or a URL in a str, or as Hugging Face's
/// `{"bytes", "path"}`. Of a path, only the needed ranges are read. A bad file is a DataError. So
/// is a missing FFmpeg, which cannot be skipped.
namespace feedline::video {

using DecodeOptions = io::ClipOptions;
using Info = io::VideoInfo;
using Limits = io::VideoLimits;
using Padding = io::ClipPadding;
using Start = io::ClipStart;

/// Turns a video into a clip of `frames` upright RGB frames. Throws `std::invalid_argument` for a
/// bad argument.
FunctionPtr decode(int frames, const DecodeOptions& options = {});

Info info(const Value& video, const Limits& limits = {});

}  // namespace feedline::video
