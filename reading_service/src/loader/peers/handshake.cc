#include "loader/peers/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "feedline/core/errors.h"
#include "feedline/core/internal/wire.h"

namespace feedline::loading {
namespace {

void compare(const std::string& name, const std::vector<std::string_view>& values) {
  std::map<std::string_view, int> votes;
  for (const std::string_view value : values) ++votes[value];
  if (votes.size() == 1) return;
  const auto usual = std::ranges::max_element(values, {}, [&](auto value) { return votes[value]; });
  const auto odd = std::ranges::find_if(values, [&](auto value) { return value != *usual; });
  throw DistributedError(fmt::format("rank {} has another {} than rank {}: {}, against {}",
                                     odd - values.begin(), name, usual - values.begin(), *odd,
                                     *usual));
}

}  // namespace

void agree_on(const Terms& terms, PeerChannel& channel, int rank, std::uint64_t run,
              const PeerChannel::Waiter& waiter) {
  WireWriter writer;
  for (const auto& term : terms) writer.text(term.second);
  std::string own = std::move(writer).finish();
  const PeerChannel::Tag tag{run, PeerChannel::Topic::kHello};
  channel.send_to_all(tag, own);
  auto messages = channel.receive(channel.peers(), tag, waiter);
  messages.insert(messages.begin() + rank, std::move(own));

  std::vector<WireReader> readers;
  readers.reserve(messages.size());
  for (const auto& message : messages) readers.emplace_back(message.value());
  std::vector<std::string_view> values(readers.size());
  for (const auto& term : terms) {
    std::ranges::transform(readers, values.begin(),
                           [](WireReader& reader) { return reader.text(); });
    compare(term.first, values);
  }
}

}  // namespace feedline::loading
