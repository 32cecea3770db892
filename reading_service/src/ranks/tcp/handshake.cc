// Links every pair of ranks. Each takes the calls of all higher ranks and then calls the lower ones
// from the top down, so rank 0 is the last to be reached.

#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <list>
#include <random>
#include <sstream>
#include <system_error>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/reading_service/rendezvous.h"
#include "ranks/connect_deadline.h"
#include "ranks/tcp/mesh.h"
#include "ranks/tcp/network.h"

namespace feedline {
namespace ranks {
namespace {

constexpr std::size_t kTokenSize = 32;
constexpr std::size_t kGreetingSize = kTokenSize + sizeof(int);
constexpr double kSecondsBeforeWarning = 10;

std::string random_token() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

/// Takes the same time wherever the difference lies.
bool starts_with_token(std::string_view text, std::string_view token) {
  int difference = 0;
  for (std::size_t i = 0; i < kTokenSize; ++i) difference |= text[i] ^ token[i];
  return difference == 0;
}

/// What a rank publishes through the Rendezvous: first its network, and once it listens, the rest.
struct Card {
  std::string network;
  Address address{};
  std::string password{};  // proves a caller
  std::string answer{};    // proves the listener, as a card may be left from an earlier run

  static Card parse(const std::string& text) {
    Card card;
    std::istringstream(text) >> card.network >> card.address.host >> card.address.port >>
        card.password >> card.answer;
    return card;
  }

  std::string text() const {
    return fmt::format("{} {} {} {} {}", network, address.host, address.port, password, answer);
  }

  bool complete() const { return password.size() == kTokenSize && answer.size() == kTokenSize; }
};

class Handshake {
 public:
  Handshake(Rendezvous& rendezvous, int rank, int size, ConnectDeadline deadline)
      : rendezvous_(rendezvous),
        rank_(rank),
        size_(size),
        deadline_(std::move(deadline)),
        links_(static_cast<std::size_t>(size)) {}

  std::vector<Socket> run() && {
    const bool one_network = meet();
    if (rank_ + 1 < size_) take_calls(one_network ? "127.0.0.1" : outward_host());
    for (int other = rank_ - 1; other >= 0; --other) call(other);
    return std::move(links_);
  }

 private:
  struct Caller {
    Socket socket;
    std::string greeting{};
  };

  /// Waits for all ranks, and tells whether they share this one's loopback interface.
  bool meet() {
    rendezvous_.post(card_.text());
    bool one_network = true;
    deadline_.wait_for_all(size_, [&](int other) {
      if (other == rank_) return true;
      const std::optional<std::string> text = rendezvous_.find(other);
      if (text && Card::parse(*text).network != card_.network) one_network = false;
      return text.has_value();
    });
    return one_network;
  }

  void take_calls(const std::string& host) {
    const Socket listener = Socket::listen(host);
    card_ = {card_.network, listener.address(), random_token(), random_token()};
    rendezvous_.post(card_.text());
    std::list<Caller> callers;
    while (!yet_to_call().empty()) {
      if (!deadline_.may_go_on()) {
        throw DistributedError(fmt::format("{} did not connect to rank {} at {} within {} s. {}",
                                           name_ranks(yet_to_call()), rank_, host,
                                           deadline_.timeout(), kAdvice));
      }
      std::vector<int> watched{listener.descriptor()};
      for (const Caller& caller : callers) watched.push_back(caller.socket.descriptor());
      poll_briefly(watched, POLLIN);
      if (Socket socket = listener.accept()) callers.push_back({std::move(socket)});
      callers.remove_if([this](Caller& caller) { return settle(caller); });
    }
  }

  std::vector<int> yet_to_call() {
    std::vector<int> ranks;
    for (int other = rank_ + 1; other < size_; ++other) {
      if (!link(other)) ranks.push_back(other);
    }
    return ranks;
  }

  /// Admits or turns away a caller. Returns false if its greeting is not complete yet.
  bool settle(Caller& caller) {
    try {
      caller.socket.read(caller.greeting, kGreetingSize);
      if (caller.greeting.size() < kGreetingSize) return false;
      if (!starts_with_token(caller.greeting, card_.password)) return true;
      int other = 0;
      std::memcpy(&other, &caller.greeting[kTokenSize], sizeof other);
      if (other <= rank_ || other >= size_) return true;
      std::string_view answer = card_.answer;
      caller.socket.write(answer);
      if (answer.empty()) link(other) = std::move(caller.socket);
      return true;
    } catch (const std::system_error&) {
      return true;
    }
  }

  void call(int other) {
    std::string problem = fmt::format("rank {} stopped answering", other);
    const bool linked = deadline_.wait_until([&] {
      const Card card = Card::parse(rendezvous_.find(other).value_or(""));
      if (!card.complete()) return false;
      try {
        link(other) = introduce(card);
      } catch (const std::system_error& error) {
        problem = fmt::format("rank {} cannot be reached at {} port {} ({})", other,
                              card.address.host, card.address.port, error.code().message());
        if (deadline_.seconds_waited() > kSecondsBeforeWarning && !std::exchange(warned_, true)) {
          warn(fmt::format("{}; still trying. {}", problem, kAdvice));
        }
      }
      return static_cast<bool>(link(other));
    });
    if (!linked) throw DistributedError(fmt::format("{}. {}", problem, kAdvice));
  }

  /// Throws `std::system_error` unless the card's owner answers.
  Socket introduce(const Card& card) const {
    Socket socket = Socket::dial(card.address);
    std::string greeting = card.password;
    greeting.append(reinterpret_cast<const char*>(&rank_), sizeof rank_);
    std::string_view unsent = greeting;
    std::string answer;
    while (answer.size() < kTokenSize) {
      if (!deadline_.may_go_on()) throw std::system_error(ETIMEDOUT, std::generic_category());
      poll_briefly(std::array{socket.descriptor()}, unsent.empty() ? POLLIN : POLLOUT);
      unsent.empty() ? socket.read(answer, kTokenSize) : socket.write(unsent);
    }
    if (!starts_with_token(answer, card.answer)) {
      throw std::system_error(ECONNREFUSED, std::generic_category());
    }
    return socket;
  }

  Socket& link(int other) { return links_[static_cast<std::size_t>(other)]; }

  static constexpr const char* kAdvice =
      "If that rank is alive, check the firewall, or name the network interface to use in "
      "GLOO_SOCKET_IFNAME.";

  Rendezvous& rendezvous_;
  int rank_;
  int size_;
  ConnectDeadline deadline_;
  Card card_{network_identity()};
  std::vector<Socket> links_;
  bool warned_ = false;
};

}  // namespace
}  // namespace ranks

std::unique_ptr<Communicator> connect_over_tcp(Rendezvous& rendezvous, int rank, int size,
                                               double timeout, const Poll& poll) {
  try {
    return ranks::make_mesh(ranks::Handshake(rendezvous, rank, size, {timeout, poll}).run());
  } catch (const std::system_error& error) {
    const bool too_many = error.code() == std::errc::too_many_files_open;
    throw DistributedError(fmt::format(
        "rank {} cannot open its connections to the other ranks: {}.{}", rank, error.what(),
        too_many ? " Each loader needs one for each rank; raise the limit with ulimit -n." : ""));
  }
}

}  // namespace feedline
