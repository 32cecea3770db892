// Megatron's indexes and llm.c's headers, which must never point outside their tokens.

#include <cstdint>
#include <initializer_list>
#include <string>

#include "feedline/core/errors.h"
#include "feedline/io/internal/token_formats.h"
#include "fuzz/files.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

void require_inside(const io::TokenRun& run, std::uint64_t size) {
  require(run.offset <= size && run.count <= (size - run.offset) / item_size(run.dtype),
          "tokens lie inside their file");
}

/// The first byte is the size of the .bin.
bool run_megatron(std::string_view input) {
  const std::uint64_t bin_size = take_byte(input);
  const auto idx = io::open_file(file_of(input));
  try {
    const io::MegatronIndex index(*idx, input.size(), bin_size);
    std::uint64_t end = 0;
    for (std::uint64_t document = 0; document < index.documents(); ++document) {
      const io::TokenRun run = index.find(*idx, document);
      require_inside(run, bin_size);
      require(run.offset == end, "each document starts where the one before it ends");
      end = run.offset + run.count * item_size(run.dtype);
    }
    require(end == bin_size, "the documents hold all tokens");
    return true;
  } catch (const DataError&) {
    return false;
  }
}

bool run_llmc(std::string_view input) {
  try {
    const auto run = io::llmc_tokens(input, input.size());
    if (run) require_inside(*run, input.size());
    return run.has_value();
  } catch (const DataError&) {
    return false;
  }
}

template <class T>
std::string packed_numbers(std::initializer_list<T> numbers) {
  return {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(T)};
}

/// Sequences of 3, 0 and 2 tokens.
std::string megatron_index(char code, std::int64_t width,
                           std::initializer_list<std::int64_t> marks) {
  return static_cast<char>(5 * width) + std::string("MMIDIDX\0\0", 9) +
         packed_numbers<std::uint64_t>({1}) + code +
         packed_numbers<std::uint64_t>({3, marks.size()}) +
         packed_numbers<std::int32_t>({3, 0, 2}) +
         packed_numbers<std::int64_t>({0, 3 * width, 3 * width}) + packed_numbers(marks);
}

Seeds megatron_seeds() {
  return {megatron_index(8, 2, {0, 1, 2, 3}), megatron_index(4, 4, {0, 2, 2, 3}),
          megatron_index(1, 1, {0}), megatron_index(6, 4, {0, 3}),
          megatron_index(5, 8, {0, 3}) + std::string(3, '\0')};
}

Seeds llmc_seeds() {
  return {packed_numbers({20240520, 1, 2}) + std::string(1012 + 4, '\0'),
          packed_numbers({20240801, 7, 2}) + std::string(1012 + 8, '\0')};
}

const Target kMegatron("megatron", run_megatron, megatron_seeds);
const Target kLlmc("llmc", run_llmc, llmc_seeds);

}  // namespace
}  // namespace feedline::fuzz
