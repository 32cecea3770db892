#include "loader/peers/letter.h"

#include <utility>

#include "feedline/core/errors.h"

namespace feedline::loading {
namespace {

std::uint64_t number_up_to(WireReader& in, std::uint64_t most) {
  const std::uint64_t number = in.number();
  if (number > most) throw Error("its message is damaged");
  return number;
}

}  // namespace

void Tag::write(WireWriter& out) const {
  out.number(run).number(static_cast<std::uint64_t>(topic)).number(number);
}

Tag Tag::read(WireReader& in) {
  constexpr auto kLast = static_cast<std::uint64_t>(Topic::kAnswer);
  return {in.number(), static_cast<Topic>(number_up_to(in, kLast)), in.number()};
}

std::string Letter::encode() const {
  WireWriter out;
  tag.write(out.number(static_cast<std::uint64_t>(origin)).number(is_direct ? 1 : 0));
  return std::move(out.text(payload)).finish();
}

std::vector<Letter> decode_letters(std::string_view message, int world_size) {
  const auto last_rank = static_cast<std::uint64_t>(world_size - 1);
  std::vector<Letter> letters;
  for (WireReader in(message); !in.at_end();) {
    letters.push_back({static_cast<int>(number_up_to(in, last_rank)), number_up_to(in, 1) == 1,
                       Tag::read(in), in.text()});
  }
  return letters;
}

}  // namespace feedline::loading
