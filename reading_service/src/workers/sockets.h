#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

/// Asks a fork server to start worker `id` on one socket, or with no descriptor, to kill it. Asks a
/// zygote to start a fork server.
struct ServerRequest {
  static constexpr std::size_t kMostDescriptors = 4;

  std::size_t id = 0;
  std::vector<Descriptor> descriptors{};
};

/// The receiver gets copies of the descriptors. False if it has gone, or does not listen.
bool send_request(int socket, std::size_t id, std::initializer_list<int> descriptors = {});
std::optional<ServerRequest> receive_request(int socket);

/// Waits up to `patience` for a message, or for the other end to go.
bool is_readable(int socket, std::chrono::milliseconds patience);

}  // namespace feedline::workers
