// Batches of text that are laid out for Python ahead of time. Only the thread with the GIL can make
// Python's objects. But the loader's threads can fetch the scattered values from memory, decode
// their text, and free them, which is most of the work.
#pragma once

#include "feedline/core/object.h"
#include "feedline/reading_service/internal/batch_preparer.h"
#include "interpreter.h"

namespace feedline::python {

/// Replaces a batch's lists of texts, or of dicts with texts, by flat lists. It needs no GIL.
const BatchPreparer& flattener();

/// The list that a flat one stands for, or null for any other object. It needs the GIL.
nb::object flat_list_to_python(const Object& object);

}  // namespace feedline::python
