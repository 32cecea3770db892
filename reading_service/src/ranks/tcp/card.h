#pragma once

#include <string>
#include <string_view>

#include "ranks/tcp/socket.h"

namespace feedline::ranks {

/// How to reach one rank.
struct Card {
  /// One with new random tokens, for this process's network.
  static Card make();
  /// Any text gives a card, which may not be complete.
  static Card parse(const std::string& text);

  /// One line, without its end.
  std::string text() const;
  bool complete() const;

  std::string network;
  Address address{};
  std::string password{};  ///< proves a caller
  std::string answer{};    ///< proves the listener, as a card may be left from an earlier run
};

/// Takes the same time wherever the difference lies.
bool starts_with_token(std::string_view text, std::string_view token);

/// What to do about a rank that cannot be reached.
inline constexpr const char* kNetworkAdvice =
    "If that rank is alive, check the firewall, or name the network interface to use in "
    "GLOO_SOCKET_IFNAME.";

}  // namespace feedline::ranks
