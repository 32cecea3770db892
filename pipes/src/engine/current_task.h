#pragma once

#include "feedline/pipes/internal/task.h"

namespace feedline::engine {

/// The task whose stage this thread is running, or null.
const Task* current_task() noexcept;

}  // namespace feedline::engine
