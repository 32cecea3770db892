// The footers of Parquet files, and the row groups that are cut from them.

#include "feedline/io/internal/parquet.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/files.h"
#include "fuzz/target.h"
#include "parquet/footer.h"

namespace feedline::fuzz {
namespace {

io::ParquetIndex parquet_index_of(const io::FileInfo& file) {
  return io::ParquetIndex::open({file}).front();
}

bool run_parquet(std::string_view input) {
  const io::FileInfo file = file_of(input);
  const io::ParquetIndex index = parquet_index_of(file);
  if (index.damage()) return false;
  const std::vector<std::uint64_t> rows = index.rows();
  require(!parquet_index_of(file_of(index.schema(), "part")).damage(), "a schema is a file");
  for (std::size_t number = 0; number < std::min<std::size_t>(rows.size(), 2); ++number) {
    std::string bytes;
    try {
      io::RowGroup group(index, file, number, {"a", "c"});
      bytes.resize(group.size());
      group.read_at(0, std::as_writable_bytes(std::span(bytes)));
    } catch (const DataError&) {
      return false;
    }
    const io::ParquetIndex part = parquet_index_of(file_of(bytes, "part"));
    require(!part.damage() && part.rows() == std::vector{rows[number]}, "a row group is a file");
  }
  return true;
}

/// A chunk of 8 bytes whose column has a name of one letter.
std::string parquet_chunk(char name, std::uint64_t offset) {
  using namespace std::string_literals;
  // The path, and statistics that hold a bool, a map, a double and a set.
  io::ThriftStruct column("\x39\x18\x01"s + name +
                          "\x9c\x11\x1b\x01\x35\x07\x02\x17"
                          "12345678\x1a\x11\x01\0\0"s);
  for (const auto id : {io::footer::kPackedSize, io::footer::kUnpackedSize})
    column.set_count(id, 8);
  column.set_count(io::footer::kDictionaryOffset, offset);
  column.set_count(io::footer::kDataOffset, offset + 2);
  io::ThriftStruct chunk("\0"s);
  chunk.set_inner(io::footer::kColumn, column);
  return chunk.encode();
}

Seeds parquet_seeds() {
  Seeds seeds;
  io::ThriftStruct file(std::string(1, '\0'));
  io::ThriftStruct group = file;
  group.set_count(io::footer::kGroupRows, 3);
  group.set_structs(io::footer::kChunks,
                    {parquet_chunk('a', 20), parquet_chunk('b', 12), parquet_chunk('c', 4)});
  for (const std::size_t groups : {0, 2}) {
    file.set_structs(io::footer::kGroups, std::vector(groups, group.encode()));
    const std::string footer = file.encode();
    const auto size = static_cast<std::uint32_t>(footer.size());
    seeds.push_back("PAR1" + std::string(24, 'x') + footer +
                    std::string(reinterpret_cast<const char*>(&size), sizeof size) + "PAR1");
  }
  return seeds;
}

const Target kParquet("parquet", run_parquet, parquet_seeds);

}  // namespace
}  // namespace feedline::fuzz
