#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "feedline/core/value.h"
#include "feedline/io/internal/file.h"

namespace feedline::io {

class SampleBudget;

/// What the start of a .npy file says about the array in it.
struct NpyHeader {
  /// The bytes of one number or string.
  std::size_t element_size() const { return item_size(spec.dtype) * string_length.value_or(1); }

  /// In an array of strings, the dtype is a character's: uint8 for bytes and uint32 for text.
  TensorSpec spec;
  /// Set for strings: the characters to which each is padded with zeros.
  std::optional<std::uint32_t> string_length{};
  bool big_endian = false;
  bool fortran_order = false;
  std::uint64_t data_offset = 0;
};

bool is_npy(std::string_view head);

/// Throws DataError unless the file, which has `size` bytes, is exactly one array of numbers or
/// strings.
NpyHeader read_npy_header(const File& file, std::uint64_t size);

/// One index of the first dimension. Numbers are a tensor, row-major and in this machine's byte
/// order. Strings are as NumPy's `tolist` gives them. Throws DataError.
Value read_npy_row(const File& file, const NpyHeader& header, std::uint64_t row,
                   std::uint64_t max_record_bytes);

/// The whole array in `bytes`, likewise.
Value decode_npy(const Buffer& bytes, SampleBudget& budget);

}  // namespace feedline::io
