#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "workers/posix.h"

namespace feedline::workers {

/// On a socket, each message follows its length.
using FrameHeader = std::uint64_t;

/// Two connected Unix sockets. They have no address, so no other process can reach them.
std::pair<Descriptor, Descriptor> socket_pair();

/// Blocks until the message is sent. False if the other end has gone.
bool send_message(int socket, std::string_view message);

/// Blocks until a message has come. Nothing if the other end has gone.
std::optional<std::string> receive_message(int socket);

/// Asks the fork server to start a worker that talks over `socket`. Without a socket, it asks the
/// server to kill that worker.
struct ServerRequest {
  std::size_t id = 0;
  Descriptor socket{};
};

bool send_request(int socket, const ServerRequest& request);
std::optional<ServerRequest> receive_request(int socket);

}  // namespace feedline::workers
