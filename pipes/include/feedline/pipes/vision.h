#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "feedline/core/dtype.h"
#include "feedline/io/options.h"
#include "feedline/pipes/function.h"

/// Image transforms for `map`, with torchvision's arguments and sampling rules. An image is a uint8
/// tensor of shape (C, H, W). Transforms that follow each other run as one, which computes only the
/// pixels that reach the result and gives the same bits. All are thread-safe, and each factory
/// throws `std::invalid_argument` for a bad argument.
namespace feedline::vision {

using Mode = io::ImageMode;

/// As `seek_cache_bytes`: each rank gives an eighth of its `memory_limit`. The number is close to
/// the size outside a loader, for code that computes with the default.
inline constexpr std::int64_t kSeekCacheFromBudget = (std::int64_t{64} << 20U) - 1;

struct DecodeOptions {
  Mode mode = Mode::kRgb;
  bool apply_exif_orientation = false;
  /// A larger image is a DataError, before any of it is decoded.
  std::int64_t max_pixels = io::kDefaultMaxPixels;
  /// Memory for places inside each JPEG, about 1 KB an image, which make later epochs faster. A
  /// job's processes on a machine share it.
  std::int64_t seek_cache_bytes = kSeekCacheFromBudget;
};

struct Size {
  Size(int side) : height(side), width(side) {}
  Size(int height, int width) : height(height), width(width) {}

  friend bool operator==(Size, Size) = default;

  int height;
  int width;
};

/// The least and the greatest value to draw, uniformly unless stated otherwise.
using Range = std::array<double, 2>;

/// (x, y), in pixels from the top left corner.
using Point = std::array<double, 2>;

/// What new pixels hold.
struct Fill {
  std::vector<int> image{0};  ///< one level for all channels, or one for each
  int mask = 0;               ///< the class in the masks of a `joint`
};

/// Pillow's filters.
enum class Interpolation : std::uint8_t { kNearest, kBox, kBilinear, kHamming, kBicubic, kLanczos };

enum class PaddingMode : std::uint8_t {
  kConstant,
  kEdge,       ///< 1 1 | 1 2 3
  kReflect,    ///< 3 2 | 1 2 3
  kSymmetric,  ///< 2 1 | 1 2 3
};

struct ResizeOptions {
  Interpolation interpolation = Interpolation::kBilinear;
  /// A limit on the longer side, where only the shorter one is given.
  std::optional<int> max_size{};
  /// Without it, bilinear and bicubic filters keep their width when shrinking, as in torch.
  bool antialias = true;
};

struct RandomCropOptions {
  /// Added before cropping: to all sides, to (left and right, top and bottom), or to (left, top,
  /// right, bottom).
  std::vector<int> padding{};
  /// Pads an image that is smaller than the crop, which is a DataError otherwise.
  bool pad_if_needed = false;
  /// The constant to pad with: one for all channels, or one for each.
  std::vector<int> fill{0};
  PaddingMode padding_mode = PaddingMode::kConstant;
  /// The class to pad the masks of a `joint` with.
  int mask_fill = 0;
};

struct PadOptions {
  Fill fill{};
  PaddingMode mode = PaddingMode::kConstant;
};

struct RandomResizedCropOptions {
  std::array<double, 2> scale{0.08, 1.0};         ///< the range of the crop's share of the area
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};  ///< the range of its width over its height
  Interpolation interpolation = Interpolation::kBilinear;
  bool antialias = true;
};

struct ScaleJitterOptions {
  Range scale{0.1, 2.0};
  Interpolation interpolation = Interpolation::kBilinear;
  bool antialias = true;
};

struct RandomRotationOptions {
  Interpolation interpolation = Interpolation::kNearest;  ///< or bilinear, or bicubic
  bool expand = false;                                    ///< makes room for the corners
  std::optional<Point> center{};
  Fill fill{};
};

struct RandomAffineOptions {
  std::array<double, 2> translate{
      0, 0};  ///< the largest shifts, as shares of the width and the height
  Range scale{1, 1};
  Range shear_x{0, 0};  ///< in degrees
  Range shear_y{0, 0};
  Interpolation interpolation = Interpolation::kNearest;  ///< or bilinear, or bicubic
  Fill fill{};
  std::optional<Point> center{};
};

struct RandomIoUCropOptions {
  Range scale{0.3, 1.0};  ///< of each side
  Range ratio{0.5, 2.0};
  /// One is drawn, and some box must overlap the crop by that much. 1 means no crop.
  std::vector<double> overlaps{0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0};
  int trials = 40;
};

/// Ranges of factors, and for the hue of shares of a turn. The defaults change nothing.
struct ColorJitterOptions {
  Range brightness{1, 1};
  Range contrast{1, 1};
  Range saturation{1, 1};
  Range hue{0, 0};
};

struct AugmentOptions {
  Interpolation interpolation = Interpolation::kNearest;  ///< or bilinear, or bicubic
  Fill fill{};
};

enum class AutoAugmentPolicy : std::uint8_t { kImageNet, kCifar10, kSvhn };

struct NormalizeOptions {
  DType dtype = DType::kFloat32;  ///< or float16, or bfloat16
  /// Stores a pixel's channels side by side, also in the batch. The shape stays (C, H, W).
  bool channels_last = false;
};

struct RandomErasingOptions {
  double p = 0.5;
  Range scale{0.02, 0.33};       ///< the region's share of the area
  Range ratio{0.3, 3.3};         ///< its height over its width
  std::vector<double> value{0};  ///< one for all channels, one for each, or none for normal noise
};

/// Fields are named by their keys or their indexes.
struct MixOptions {
  double alpha = 1.0;  ///< each image's own share is drawn from Beta(alpha, alpha)
  Value image = "image";
  Value label = "label";
};

enum class BoxFormat : std::uint8_t {
  kXyxy,    ///< left, top, right, bottom
  kXywh,    ///< left, top, width, height
  kCxcywh,  ///< the centre, width, height
};

/// Fields are named by their keys or their indexes.
struct JointOptions {
  Value image = "image";
  /// Tensors of shape (H, W) or (N, H, W), image files, or lists of them.
  List masks{};
  /// A tensor of shape (N, 4) or such a list, in pixels.
  Value boxes{};
  /// Tensors or lists with an item for each box.
  List labels{};
  BoxFormat box_format = BoxFormat::kXyxy;
};

/// Turns the bytes of a JPEG, PNG or WebP file into an image. A bad file is a DataError.
FunctionPtr decode(const DecodeOptions& options = {});

/// Keeps the aspect ratio. Without `shorter_side`, the longer side becomes `options.max_size`.
FunctionPtr resize(std::optional<int> shorter_side, const ResizeOptions& options = {});
FunctionPtr resize(int height, int width, const ResizeOptions& options = {});

/// Pads an image that is smaller than the crop with zeros.
FunctionPtr center_crop(Size size);
FunctionPtr random_crop(Size size, const RandomCropOptions& options = {});
FunctionPtr random_resized_crop(Size size, const RandomResizedCropOptions& options = {});
FunctionPtr random_horizontal_flip(double p = 0.5);
FunctionPtr random_vertical_flip(double p = 0.5);

/// Pads all sides, (left and right, top and bottom), or (left, top, right, bottom). A negative
/// amount crops.
FunctionPtr pad(const std::vector<int>& padding, const PadOptions& options = {});

/// Resizes the image to fit `target`, times a random scale. It keeps the aspect ratio.
FunctionPtr scale_jitter(Size target, const ScaleJitterOptions& options = {});

/// Turns the image anticlockwise.
FunctionPtr random_rotation(Range degrees, const RandomRotationOptions& options = {});

/// Shears, turns clockwise, scales and shifts the image, and keeps its size.
FunctionPtr random_affine(Range degrees, const RandomAffineOptions& options = {});

/// SSD's crop, for a `joint` with boxes. The boxes whose centres it cuts off go.
FunctionPtr random_iou_crop(const RandomIoUCropOptions& options = {});

/// Changes brightness, contrast, saturation and hue, in random order.
FunctionPtr color_jitter(const ColorJitterOptions& options);
FunctionPtr grayscale(int channels = 1);
FunctionPtr random_grayscale(double p = 0.1);

/// Inverts the levels from `threshold` up.
FunctionPtr random_solarize(double threshold, double p = 0.5);
FunctionPtr gaussian_blur(Size kernel, Range sigma = {0.1, 2.0});

/// Applies `count` random effects, each with the strength of bin `magnitude`.
FunctionPtr rand_augment(int count = 2, int magnitude = 9, int bins = 31,
                         const AugmentOptions& options = {});
FunctionPtr trivial_augment_wide(int bins = 31, const AugmentOptions& options = {});
FunctionPtr auto_augment(AutoAugmentPolicy policy = AutoAugmentPolicy::kImageNet,
                         const AugmentOptions& options = {});

/// Gives floats `(x / 255 - mean) / std`, with one mean and deviation for all channels or for
/// each.
FunctionPtr normalize(const std::vector<double>& mean, const std::vector<double>& std,
                      NormalizeOptions options = {});

/// Overwrites a random rectangle. It is the one transform of an image that may follow `normalize`.
FunctionPtr random_erasing(const RandomErasingOptions& options = {});

/// These take a collated batch, and mix each image with the one before it: by blending, or by
/// pasting a rectangle. The labels become float32 of shape (B, `classes`).
FunctionPtr mix_up(int classes, const MixOptions& options = {});
FunctionPtr cut_mix(int classes, const MixOptions& options = {});

/// Applies `transforms` in turn. They may be any functions.
FunctionPtr compose(const std::vector<Callable>& transforms);

/// Applies all of `transforms` with probability `p`, and else none. They may be any functions.
FunctionPtr random_apply(const std::vector<Callable>& transforms, double p = 0.5);

/// Applies one of `transforms`, which may be any functions. Without `weights`, all are as likely.
FunctionPtr random_choice(const std::vector<Callable>& transforms,
                          std::vector<double> weights = {});

/// Gives a list with the result of each of `transforms` for one image. If they start with `decode`,
/// the image is still decoded only once.
FunctionPtr views(const std::vector<Callable>& transforms);

/// Takes a sample, and applies `transform`, which must be made of this header's transforms of one
/// image. Masks follow its geometry by nearest neighbour. Boxes follow it too and are clamped, and
/// those that are left empty go, with their labels and their masks.
FunctionPtr joint(const Callable& transform, const JointOptions& options = {});

}  // namespace feedline::vision
