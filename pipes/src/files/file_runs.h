// For indexed sources whose files each hold a run of samples.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "feedline/io/internal/file.h"
#include "feedline/io/internal/kept_files.h"
#include "feedline/pipes/internal/task_context.h"

namespace feedline::engine {

/// The kind of a source that reads `files`, and whose samples have the spec `output`, if any.
kind::Source reading(const std::vector<io::FileInfo>& files, std::optional<TensorSpec> output = {});

/// Sets each of `samples` to `read(its index, its file)`, which throws DataError for a bad one. A
/// file is open only while neighbours are read from it, so a source holds no descriptor however
/// many files it has. If a file has changed meanwhile, all those samples fail.
void read_from_files(const TaskContext& context, Samples& samples,
                     const std::function<std::unique_ptr<io::File>(std::uint32_t file)>& open,
                     const std::function<Value(std::size_t index, const io::File& file)>& read);

/// The same for files that stay open, each of which is checked once, however the samples are mixed.
void read_from_files(const TaskContext& context, Samples& samples, const io::KeptFiles& files,
                     const std::function<Value(std::size_t index, const io::File& file)>& read);

}  // namespace feedline::engine
