// NumPy's files, whole and row by row, which must agree.

#include "feedline/io/internal/npy.h"

#include "formats/sample_budget.h"
#include "fuzz/files.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

bool run_npy(std::string_view input) {
  constexpr std::uint64_t kLimit = 1U << 16U;
  Value whole;
  try {
    io::SampleBudget budget(kLimit);
    whole = io::decode_npy(Buffer::copy_of(input), budget);
  } catch (const DataError&) {
    return false;
  }
  const bool numbers = whole.is(Value::Kind::kTensor);
  if (numbers) whole.as_tensor().strides();
  const auto file = io::open_file(file_of(input));
  const io::NpyHeader header = io::read_npy_header(*file, input.size());
  if (header.spec.shape.empty()) return true;
  for (std::int64_t row = 0; row < std::min<std::int64_t>(header.spec.shape[0], 8); ++row) {
    const Value expected = numbers ? Value(whole.as_tensor().row(row)) : whole[row];
    require(io::read_npy_row(*file, header, row, kLimit) == expected,
            "a row is the same alone as in its array");
  }
  return true;
}

Seeds npy_seeds() {
  std::string second_version = npy_file("<u2", "(3L,)", 6);
  second_version[6] = 2;
  second_version.insert(10, 2, '\0');
  return {npy_file("<f4", "(2, 3)", 24),
          npy_file(">i2", "(2, 3, 2)", 24, true),
          npy_file(">c8", "(1, 2)", 16),
          npy_file("|b1", "(4,)", 4),
          npy_file("<i8", "()", 8),
          npy_file("|u1", "(3, 0, 1000000)", 0, true),
          npy_file("|S3", "(2, 2)", 12, true),
          npy_file("<U0", "(2,)", 0),
          second_version};
}

const Target kNpy("npy", run_npy, npy_seeds);

}  // namespace
}  // namespace feedline::fuzz
