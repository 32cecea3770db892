#include "ranks/tcp/card.h"

#include <fmt/format.h>

#include <random>
#include <sstream>

#include "ranks/tcp/network.h"

namespace feedline::ranks {
namespace {

constexpr std::size_t kTokenSize = 32;

std::string random_token() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

}  // namespace

Card Card::make() { return {network_identity(), {}, random_token(), random_token()}; }

Card Card::parse(const std::string& text) {
  Card card;
  std::istringstream(text) >> card.network >> card.address.host >> card.address.port >>
      card.password >> card.answer;
  return card;
}

std::string Card::text() const {
  return fmt::format("{} {} {} {} {}", network, address.host, address.port, password, answer);
}

bool Card::complete() const { return password.size() == kTokenSize && answer.size() == kTokenSize; }

bool starts_with_token(std::string_view text, std::string_view token) {
  if (text.size() < token.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < token.size(); ++i) difference |= text[i] ^ token[i];
  return difference == 0;
}

}  // namespace feedline::ranks
