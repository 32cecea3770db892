// For indexed sources whose files each hold a run of samples.
#pragma once

#include <functional>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/kept_files.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

/// The kind of a source that reads `files`, and whose samples have the spec `output`, if any.
kind::Source reading(const std::vector<io::FileInfo>& files, std::optional<TensorSpec> output = {});

/// Sets each of `samples` to `read(its index, its file)`, which throws DataError for a bad one.
/// Both functions must be thread-safe. A file that is not kept is open only while neighbours are
/// read from it, so a source may have any number. A kept one is checked once, however the samples
/// are mixed. If a file has changed meanwhile, all those samples fail.
void read_from_files(const TaskContext& context, Samples& samples,
                     const std::function<io::OpenFile(std::uint32_t file)>& open,
                     const std::function<Value(std::size_t index, const io::File& file)>& read);

}  // namespace feedline::engine
