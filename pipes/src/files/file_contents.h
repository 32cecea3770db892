// Bytes that remember their file, so that an error in a later stage names it, in whichever column
// they are by then.
#pragma once

#include <string>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/call.h"

namespace feedline::engine {

/// The same bytes, known as the contents of the file `name`. A copy of them is not.
Buffer contents_of_file(std::string name, const Buffer& bytes);

/// `error` with the file's name as part of its problem, so that the engine still adds the sample's.
DataError in_file(const std::string& name, const DataError& error);

/// `function.apply`. Its DataError also names the files that `input` holds.
Value apply_naming_files(const Function& function, const Value& input, Call& call);

}  // namespace feedline::engine
