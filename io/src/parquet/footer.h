// The fields of a Parquet footer that matter here, by their numbers in the format's parquet.thrift.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "index/table.h"
#include "parquet/thrift.h"

namespace feedline::io::footer {

inline constexpr std::string_view kMagic = "PAR1";

// FileMetaData
inline constexpr ThriftStruct::Id kFileRows = 3;
inline constexpr ThriftStruct::Id kGroups = 4;

// RowGroup
inline constexpr ThriftStruct::Id kChunks = 1;
inline constexpr ThriftStruct::Id kGroupRows = 3;

// ColumnChunk
inline constexpr ThriftStruct::Id kColumn = 3;
inline constexpr ThriftStruct::Id kFirstPageIndexField = 4;
inline constexpr ThriftStruct::Id kLastPageIndexField = 7;

// ColumnMetaData
inline constexpr ThriftStruct::Id kPath = 3;
inline constexpr ThriftStruct::Id kUnpackedSize = 6;
inline constexpr ThriftStruct::Id kPackedSize = 7;
inline constexpr ThriftStruct::Id kDataOffset = 9;
inline constexpr ThriftStruct::Id kDictionaryOffset = 11;
inline constexpr ThriftStruct::Id kFirstStatisticsField = 12;
inline constexpr ThriftStruct::Id kLastStatisticsField = 17;

// An index has a row for each row group: its number of rows and its RowGroup. The summary is the
// file's stamp, and its FileMetaData without the fields about rows.

/// The end of a file that has the schema of `index`, and only `groups`, which hold `rows`.
std::string with_groups(const Table& index, std::uint64_t rows,
                        const std::vector<std::string>& groups);

}  // namespace feedline::io::footer
