// The indexed sources whose rows lie in record batches, in memory or mapped.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "feedline/core/internal/record_batch.h"
#include "feedline/io/internal/file.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

using RecordBatches = std::vector<RecordBatchPtr>;

/// Runs `calls` under the lock that interpreted columns take, so that it is taken only once.
using Entering = std::function<void(const std::function<void()>& calls)>;

/// `Traits::data` for a table. It covers every cell, but not how the rows divide into batches.
std::string table_fingerprint(const RecordBatches& batches);

/// `Table`. `data` is its fingerprint.
Pipe table_rows(RecordBatches batches, std::string data, Entering enter = {});

/// `Arrow`, with the batches of each of `files`.
Pipe arrow_rows(std::vector<io::FileInfo> files, std::vector<RecordBatches> batches,
                Entering enter = {});

/// Like `io::find_files`, but a dataset that Hugging Face has saved or cached stands for the files
/// of its rows, in their order. Throws `std::invalid_argument` for a folder of several splits.
std::vector<io::FileInfo> find_arrow_files(const std::vector<std::string>& patterns);

}  // namespace feedline::engine
