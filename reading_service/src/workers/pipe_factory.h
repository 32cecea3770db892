#pragma once

#include "feedline/reading_service/internal/worker_program.h"

namespace feedline::workers {

/// This program, with the factory and the argument that made `pipe`. Throws WorkerError if no
/// PipeFactory did.
Program program_for(const Pipe& pipe);

/// Forks of this process. If a PipeFactory made `pipe`, they run its `worker_init_fn`.
Program forked_program_for(const Pipe& pipe);

}  // namespace feedline::workers
