#include "feedline/pipes/video.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"

namespace feedline {
namespace {

constexpr const char* kVideoPath = FEEDLINE_FIXTURES "/data/videos/sound-h264.mp4";

Tensor clip_of(int frames, const video::DecodeOptions& options) {
  return call_directly(*video::decode(frames, options), kVideoPath).as_tensor();
}

TEST(Video, AClipAfterASeekHasTheFramesOfTheWholeVideo) {
  const video::Info info = video::info(kVideoPath);
  ASSERT_EQ(info.frames, 16);
  const Tensor whole = clip_of(16, {});
  ASSERT_EQ(whole.shape(), (Shape{16, 3, info.height, info.width}));
  for (std::int64_t start = 0; start < 13; ++start) {
    const Tensor clip = clip_of(2, {.stride = 3, .start = start});
    EXPECT_EQ(clip.row(0), whole.row(start));
    EXPECT_EQ(clip.row(1), whole.row(start + 3));
    EXPECT_NE(clip.row(0), clip.row(1));
  }
  EXPECT_THROW(clip_of(17, {}), DataError);
  EXPECT_EQ(clip_of(17, {.pad = video::Padding::kLoop}).row(16), whole.row(0));
}

TEST(Video, AFusedClipIsWrittenStraightIntoItsRow) {
  const FunctionPtr fused = vision::compose(
      {video::decode(4), vision::random_resized_crop(10), vision::normalize({0.5}, {0.5})});
  const TensorSpec spec{DType::kFloat32, {4, 3, 10, 10}};
  ASSERT_EQ(fused->traits().outputs.size(), 1U);
  ASSERT_EQ(fused->traits().outputs[0].spec, spec);
  const std::vector<OutputSlot> slots{{Tensor::empty(spec.dtype, spec.shape)}};
  const Call::Setting setting;
  Call call(setting, 0, slots);
  const Tensor clip = fused->apply(kVideoPath, call).as_tensor();
  EXPECT_EQ(clip.storage().data(), slots[0].tensor.storage().data());
}

}  // namespace
}  // namespace feedline
