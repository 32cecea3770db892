#pragma once

#include <string_view>
#include <vector>

#include "feedline/core/value.h"
#include "feedline/pipes/internal/foreign_images.h"

/// Finds the image in what a transform is given, and says what is wrong if there is none.
namespace feedline::vision {

using Role = ForeignImages::Role;

Role role_of(const Value& value);

/// The format that another library's boxes say they have.
BoxFormat box_format_of(const Value& boxes);

/// The size of the image that they say they are for.
Size canvas_of(const Value& boxes);

/// `result` in the type of `original`, if that is another library's image, mask or boxes.
Value in_type_of(const Value& original, Value result, Size canvas);

/// Whether `value` is Hugging Face's `{"bytes", "path"}`.
bool is_hugging_face_file(const Value& value);

/// Whether `value` stands for a file: it is that, or a file's bytes.
bool is_file(const Value& value);

/// Whether `value` is a file or a picture.
inline bool is_encoded(const Value& value) {
  return is_file(value) || role_of(value) == Role::kPicture;
}

/// What Decode makes of `input`: the bytes of a file, or the pixels of a picture.
Value to_decode(const Value& input, const io::ImageOptions& options);

/// The bytes in such a value.
std::string_view file_bytes(const Value& file);

/// `value` as a str, if it is a path of any type.
Value plain_path(const Value& value);

inline bool is_level(DType dtype) { return dtype == DType::kUInt8 || dtype == DType::kUInt16; }

/// A tensor of shape (C, H, W) or (T, C, H, W) that is not empty. Throws TypeError, naming the
/// transform.
Tensor pixels_of(const Value& input, std::string_view name, bool takes_floats);

/// The elements of a tensor of real numbers. Throws TypeError for complex ones.
std::vector<double> numbers_in(const Tensor& tensor);

}  // namespace feedline::vision
