#pragma once

#include <mpi.h>

#include <memory>

#include "feedline/reading_service/communicator.h"
#include "ranks/connect_deadline.h"

namespace feedline::mpi {

/// Opens the next channel among the members of `parent`, as `Ranks::connect` does. If no thread of
/// ours may call MPI, it is used only here, to exchange the addresses of TCP connections.
std::unique_ptr<Communicator> open_channel(MPI_Comm parent, const ranks::ConnectDeadline& deadline);

}  // namespace feedline::mpi
