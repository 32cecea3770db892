#include "feedline/io/internal/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "feedline/core/errors.h"
#include "feedline/core/internal/surrogates.h"
#include "feedline/io/internal/compression.h"
#include "feedline/io/internal/interrupt.h"
#include "formats/bytes.h"
#include "formats/sample_budget.h"

namespace feedline::io {
namespace {

[[noreturn]] void bad_header() { throw DataError("the .npy header is damaged"); }

class MemoryFile final : public File {
 public:
  explicit MemoryFile(const Buffer& bytes) : bytes_(bytes) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    std::ranges::copy(bytes_.slice(offset, out.size()).span(), out.begin());
  }

 private:
  const Buffer& bytes_;
};

/// The header is a Python dict with three fixed keys. This is the text from one's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  const std::size_t start = header.find_first_not_of(": ", colon);
  if (start == header.npos) bad_header();
  return header.substr(start);
}

/// Reads a type such as '<f4'.
void parse_type(std::string_view text, NpyHeader& header) {
  const std::string_view type = text.substr(1, text.find_first_of("'\"", 1) - 1);
  unsigned size = 0;
  std::optional<DType> dtype;
  const char* digits = type.begin() + std::min<std::size_t>(type.size(), 2);
  if (const auto [end, error] = std::from_chars(digits, type.end(), size);
      error == std::errc() && end == type.end()) {
    constexpr std::string_view kNames[] = {"int", "uint", "float", "complex"};
    const std::size_t kind = std::string_view("iufc").find(type[1]);
    if (kind != type.npos) dtype = dtype_named(fmt::format("{}{}", kNames[kind], 8 * size));
    if (type[1] == 'b' && size == 1) dtype = DType::kBool;
    if (type[1] == 'S' || type[1] == 'U') {
      dtype = type[1] == 'S' ? DType::kUInt8 : DType::kUInt32;
      header.string_length = size;
    }
  }
  if (!dtype) {
    throw DataError(fmt::format(
        "the array holds {}, but only numbers, bools and strings can be read; save one array of "
        "those a file",
        text.starts_with('[') ? "records" : fmt::format("values of type '{}'", type)));
  }
  header.spec.dtype = *dtype;
  header.big_endian = type[0] == '>';
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos) bad_header();
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote an L after each number.
  for (std::size_t at = 0; (at = text.find_first_not_of(", L", at)) != text.npos;) {
    const auto [end, error] = std::from_chars(text.begin() + at, text.end(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) bad_header();
    at = static_cast<std::size_t>(end - text.begin());
  }
  return shape;
}

void expect_size(const NpyHeader& header, std::uint64_t size) {
  std::uint64_t needed = 0;
  try {
    TensorSpec stored = header.spec;
    stored.shape.push_back(header.string_length.value_or(1));
    needed = stored.nbytes();
  } catch (const std::invalid_argument&) {
    bad_header();
  }
  const std::uint64_t present = size - header.data_offset;
  if (present == needed) return;
  throw DataError(fmt::format(
      "an array of shape {} has {} bytes, but {} follow the header: {}",
      to_string(header.spec.shape), needed, present,
      present < needed ? "the file is cut short" : "save each array to a file of its own"));
}

/// The str or the bytes in one element of an array of strings.
Value string_in(std::string_view padded, DType character) {
  const std::size_t used = padded.find_last_not_of('\0') + 1;
  if (character == DType::kUInt8) return Buffer::copy_of(padded.substr(0, used));
  std::string text;
  for (std::size_t at = 0; at < used; at += sizeof(char32_t)) {
    const auto point = number_at<char32_t>(padded, at);
    if (point > U'\U0010ffff' || is_surrogate(point)) {
      throw DataError(
          "a string in the array is not valid Unicode; save it as bytes, with dtype 'S'");
    }
    append_code_point(point, text);
  }
  return text;
}

/// Nested lists of the strings that start at `bytes` and lie `strides` elements apart.
Value strings_in(std::string_view bytes, const NpyHeader& header,
                 std::span<const std::int64_t> shape, std::span<const std::int64_t> strides) {
  if (shape.empty()) return string_in(bytes.substr(0, header.element_size()), header.spec.dtype);
  List items(shape[0]);
  const std::size_t step = bytes.empty() ? 0 : strides[0] * header.element_size();
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = strings_in(bytes.substr(i * step), header, shape.subspan(1), strides.subspan(1));
  }
  return items;
}

/// How many elements apart the neighbours in each dimension lie.
Shape strides_of(const Shape& shape, bool fortran_order) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = fortran_order ? i : shape.size() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

/// The array whose elements lie in `bytes` as `header` says.
Value arrange(const Buffer& bytes, const NpyHeader& header, const Shape& shape,
              SampleBudget& budget) {
  const DType dtype = header.spec.dtype;
  if (header.big_endian) {
    const bool complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
    const std::size_t width = item_size(dtype) / (complex ? 2 : 1);
    for (std::size_t at = 0; at < bytes.size(); at += width) {
      std::ranges::reverse(bytes.span().subspan(at, width));
    }
  }
  if (header.string_length) {
    std::uint64_t values = 1;
    for (const std::int64_t extent : shape) budget.add_parsed(values *= extent);
    return strings_in(bytes.view(), header, shape, strides_of(shape, header.fortran_order));
  }
  if (!header.fortran_order) return Tensor(bytes, dtype, shape);
  return Tensor(bytes, dtype, shape, strides_of(shape, true)).contiguous();
}

/// Fills `out` with items that lie `stride` bytes apart, reading close ones together.
void gather(const File& file, std::uint64_t offset, std::uint64_t stride, std::size_t item,
            std::span<std::byte> out) {
  constexpr std::size_t kPage = 4096;
  const std::size_t per_read = stride <= kPage ? 64 * kPage / stride : 1;
  const Buffer piece = Buffer::allocate((per_read - 1) * stride + item);
  while (!out.empty()) {
    check_interrupt();
    const std::size_t count = std::min(per_read, out.size() / item);
    file.read_at(offset, piece.span().first((count - 1) * stride + item));
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(&out[i * item], piece.data() + i * stride, item);
    }
    offset += count * stride;
    out = out.subspan(count * item);
  }
}

}  // namespace

bool is_npy(std::string_view head) { return head.starts_with("\x93NUMPY"); }

NpyHeader read_npy_header(const File& file, std::uint64_t size) {
  constexpr std::uint32_t kLongestHeader = 1U << 20U;
  constexpr std::size_t kMostDimensions = 64;  // as in NumPy
  const std::string head = read_bytes(file, 0, std::min<std::uint64_t>(size, 256));
  if (compression_of(head) != Compression::kNone || head.starts_with("PK")) {
    throw DataError("the file is compressed or an .npz archive; unpack it to .npy first");
  }
  if (!is_npy(head) || head.size() < 12)
    throw DataError("this is no .npy file, or it is cut short");
  const std::size_t length_size = head[6] == 1 ? 2 : 4;
  const std::size_t start = 8 + length_size;
  const std::uint64_t length = little_endian_in(head.substr(8, length_size));
  NpyHeader header{.spec = {}, .data_offset = start + length};
  if (header.data_offset > size) throw DataError("the file is cut short in its .npy header");
  if (length > kLongestHeader) bad_header();
  const std::string text = header.data_offset <= head.size() ? head.substr(start, length)
                                                             : read_bytes(file, start, length);
  parse_type(value_of(text, "descr"), header);
  header.fortran_order = value_of(text, "fortran_order").starts_with("True");
  header.spec.shape = parse_shape(value_of(text, "shape"));
  if (header.string_length && header.spec.shape.size() > kMostDimensions) bad_header();
  expect_size(header, size);
  return header;
}

Value read_npy_row(const File& file, const NpyHeader& header, std::uint64_t row,
                   std::uint64_t max_record_bytes) {
  const TensorSpec spec{header.spec.dtype,
                        {header.spec.shape.begin() + 1, header.spec.shape.end()}};
  const Buffer bytes = Buffer::allocate(spec.nbytes() * header.string_length.value_or(1));
  if (header.fortran_order && !bytes.empty()) {
    const std::size_t item = header.element_size();
    const auto rows = static_cast<std::uint64_t>(header.spec.shape.front());
    gather(file, header.data_offset + row * item, rows * item, item, bytes.span());
  } else {
    file.read_at(header.data_offset + row * bytes.size(), bytes.span());
  }
  SampleBudget budget(max_record_bytes);
  return arrange(bytes, header, spec.shape, budget);
}

Value decode_npy(const Buffer& bytes, SampleBudget& budget) {
  const NpyHeader header = read_npy_header(MemoryFile(bytes), bytes.size());
  // A copy, since the elements may be misaligned where they lie.
  return arrange(Buffer::copy_of(bytes.view().substr(header.data_offset)), header,
                 header.spec.shape, budget);
}

}  // namespace feedline::io
