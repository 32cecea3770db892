#pragma once

#include <memory>
#include <vector>

#include "feedline/reading_service/communicator.h"
#include "ranks/tcp/socket.h"

namespace feedline::ranks {

/// Carries messages over `links`, which holds a connection to each other rank at that rank's index.
/// The result owns the sockets and one thread, which sleeps while there is no traffic.
std::unique_ptr<Communicator> make_mesh(std::vector<Socket> links);

}  // namespace feedline::ranks
