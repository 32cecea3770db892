#include "vision/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "feedline/core/errors.h"
#include "feedline/io/internal/file.h"
#include "operators/collating/promotion.h"
#include "vision/kernels/floats.h"
#include "vision/operations.h"

namespace feedline::vision {
namespace {

using Kind = Value::Kind;

const ForeignImages* foreign_images = nullptr;

/// Hugging Face leaves the bytes out where the image is a file on this machine.
Value bytes_at(const Value& path) {
  if (!path.is(Kind::kStr)) throw DataError("the image has neither bytes nor a path");
  const std::array paths{std::string(path.as_str())};
  if (io::is_url(paths[0])) {
    throw DataError(
        fmt::format("the image is at {}, and Decode reads no URL. Fetch its bytes first",
                    io::without_secrets(paths[0])));
  }
  const std::optional<io::FileInfo> file = io::file_system_for(paths[0]).stat(paths)[0];
  if (!file || file->folder) throw DataError(fmt::format("there is no file {}", paths[0]));
  Buffer bytes = BufferPool::global().allocate(file->size);
  io::open_file(*file)->read_at(0, bytes.span());
  return bytes;
}

bool is_flat_bytes(const Value& value) {
  if (!value.is(Kind::kTensor)) return value.is(Kind::kBytes);
  const Tensor& tensor = value.as_tensor();
  return tensor.dtype() == DType::kUInt8 && tensor.ndim() == 1 && tensor.is_contiguous();
}

}  // namespace

void set_foreign_images(const ForeignImages& images) { foreign_images = &images; }

Role role_of(const Value& value) {
  if (foreign_images == nullptr || !value.is(Kind::kObject)) return Role::kUnknown;
  return foreign_images->role(*value.as_object());
}

BoxFormat box_format_of(const Value& boxes) {
  return foreign_images->box_format(*boxes.as_object());
}

Size canvas_of(const Value& boxes) { return foreign_images->canvas(*boxes.as_object()); }

Value in_type_of(const Value& original, Value result, Size canvas) {
  const Role role = role_of(original);
  if (role != Role::kImage && role != Role::kMask && role != Role::kBoxes) return result;
  return foreign_images->rewrap(*original.as_object(), result, canvas);
}

bool is_hugging_face_file(const Value& value) {
  if (!value.is(Kind::kDict)) return false;
  const Dict& fields = value.as_dict();
  return fields.size() == 2 && fields.find("bytes") != nullptr && fields.find("path") != nullptr;
}

bool is_file(const Value& value) {
  return is_flat_bytes(value) || is_hugging_face_file(value) || role_of(value) == Role::kFile;
}

Value to_decode(const Value& input, const io::ImageOptions& options) {
  if (role_of(input) == Role::kPicture) return foreign_images->pixels(*input.as_object(), &options);
  Value file = input;
  if (is_hugging_face_file(input)) {
    file = input["bytes"].is_none() ? bytes_at(input["path"]) : input["bytes"];
  }
  if (is_flat_bytes(file)) return file;
  if (role_of(file) == Role::kFile) return foreign_images->bytes(*file.as_object());
  const bool has_columns = file.is(Kind::kDict) || file.is_sequence();
  throw TypeError(fmt::format("Decode takes the bytes of an image file, but got {}{}",
                              file.type_name(),
                              has_columns ? ". Name the image's field with input_col" : ""));
}

Value plain_path(const Value& value) {
  if (role_of(value) != Role::kPath) return unpacked(value);
  return std::string(foreign_images->bytes(*value.as_object()).as_bytes().view());
}

std::string_view file_bytes(const Value& file) {
  if (file.is(Kind::kBytes)) return file.as_bytes().view();
  const Tensor& tensor = file.as_tensor();
  return {reinterpret_cast<const char*>(tensor.data<std::uint8_t>()), tensor.size()};
}

Tensor pixels_of(const Value& input, std::string_view name, bool takes_floats) {
  const auto refusal = [&](std::string_view found, std::string_view remedy) {
    return TypeError(fmt::format(
        "{} takes a uint8 {}image of shape (C, H, W) or clip of shape (T, C, H, W), but got {}{}",
        name, takes_floats ? "or normalised " : "", found, remedy));
  };
  const Role role = role_of(input);
  if (role == Role::kBoxes) throw refusal("boxes", ". Joint moves them along with their image");
  const Value value = role == Role::kPicture ? foreign_images->pixels(*input.as_object(), nullptr)
                                             : unpacked(input);
  if (value.is(Kind::kBytes) || role == Role::kFile || is_hugging_face_file(value)) {
    throw refusal("bytes", ". Put Decode before it");
  }
  if (value.is(Kind::kDict) || value.is_sequence()) {
    throw refusal(input.type_name(),
                  ". Name the image's field with input_col, or use Joint for masks and boxes");
  }
  if (!value.is(Kind::kTensor)) throw refusal(input.type_name(), "");

  const Tensor& tensor = value.as_tensor();
  const Shape& shape = tensor.shape();
  if (!is_level(tensor.dtype()) && !(takes_floats && is_float(tensor.dtype()))) {
    throw refusal(name_of(tensor.dtype()), takes_floats
                                               ? ". Its floats are float32, float16 or bfloat16"
                                               : ". Normalize converts to float, and comes last");
  }
  const auto unfit = [](std::int64_t side) { return side < 1 || side > kLongestSide; };
  const bool is_clip = shape.size() == 4;
  if ((shape.size() != 3 && !is_clip) || std::ranges::any_of(shape, unfit)) {
    throw refusal(to_string(shape), "");
  }
  if (shape.end()[-3] <= 4) return tensor;
  if (shape.back() == 1 || shape.back() == 3 || shape.back() == 4) {
    throw refusal(to_string(shape),
                  is_clip ? ", which looks like (T, H, W, C). Move the channels before the rows"
                          : ", which looks like (H, W, C). Move the channels first");
  }
  if (is_clip && shape[0] == 3) {
    throw refusal(to_string(shape), ", which looks like (C, T, H, W). Move the frames first");
  }
  return tensor;
}

std::vector<double> numbers_in(const Tensor& tensor) {
  if (engine::common_dtype(tensor.dtype(), DType::kFloat64) != DType::kFloat64) {
    throw TypeError(fmt::format("boxes and labels cannot be {}", name_of(tensor.dtype())));
  }
  const Tensor wide = tensor.dtype() == DType::kFloat64 ? tensor.contiguous()
                                                        : engine::promoted(tensor, DType::kFloat64);
  return {wide.data<double>(), wide.data<double>() + wide.size()};
}

}  // namespace feedline::vision
