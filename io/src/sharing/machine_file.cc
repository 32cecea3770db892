#include "feedline/io/internal/machine_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <thread>
#include <utility>

namespace feedline::io {
namespace {

/// This many holders listen, each at a place of its own, so that the file is still found when the
/// first has ended.
constexpr int kPlaces = 64;
constexpr int kAttempts = 10;

struct Address {
  Address(std::string_view name, int place) {
    const std::string text = fmt::format("{}-{}", name, place);
    const std::size_t length = text.copy(&local.sun_path[1], sizeof local.sun_path - 1);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&local); }

  sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size;
};

Descriptor new_socket() {
  return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// The file of the process at the other end of `connection`, or none.
Descriptor file_behind(const Descriptor& connection, std::string_view label,
                       const std::function<bool(int)>& suits) {
  namespace fs = std::filesystem;
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  if (peer.uid != geteuid()) return {};
  const std::string wanted = fmt::format("/memfd:{} (deleted)", label);
  std::error_code error;
  const auto is_wanted = [&](const fs::path& link) {
    return fs::read_symlink(link, error).native() == wanted;
  };
  for (fs::directory_iterator link(fmt::format("/proc/{}/fd", peer.pid), error), end; link != end;
       link.increment(error)) {
    if (!is_wanted(link->path())) continue;
    Descriptor file(open(link->path().c_str(), O_RDWR | O_CLOEXEC));
    // The peer's number may have gone to another file meanwhile, or its id to another process.
    struct stat status{};
    if (file && is_wanted(fmt::format("/proc/self/fd/{}", file.get())) &&
        fstat(file.get(), &status) == 0 && status.st_uid == geteuid() && suits(file.get())) {
      return file;
    }
  }
  return {};
}

Descriptor find_held(std::string_view name, std::string_view label,
                     const std::function<bool(int)>& suits) {
  Descriptor connection = new_socket();
  for (int place = 0; place < kPlaces; ++place) {
    const Address address(name, place);
    if (connect(connection.get(), address.get(), address.size) != 0) continue;
    if (Descriptor file = file_behind(connection, label, suits)) return file;
    connection = new_socket();
  }
  return {};
}

}  // namespace

MachineFile::MachineFile(std::string_view label, std::string_view key,
                         const std::function<Descriptor()>& make,
                         const std::function<bool(int)>& suits)
    : name_(fmt::format("{}-{}-{}", label, geteuid(), key)) {
  for (int attempt = 1; !(file_ = find_held(name_, label, suits)); ++attempt) {
    // Of those who come at once, the one that gets the first place has made the file.
    file_ = make();
    if (!file_ || listen_at(0) || errno != EADDRINUSE) return;
    if (attempt == kAttempts) break;
    file_ = {};
    std::this_thread::sleep_for(std::chrono::milliseconds(attempt));
  }
  for (int place = 0; place < kPlaces && !listen_at(place); ++place) {
  }
}

bool MachineFile::listen_at(int place) {
  if (!socket_) socket_ = new_socket();
  const Address address(name_, place);
  if (bind(socket_.get(), address.get(), address.size) != 0) return false;
  // A forked child's copy would go on giving this process's id.
  kept_.emplace(socket_.get());
  return listen(socket_.get(), SOMAXCONN) == 0;
}

}  // namespace feedline::io
