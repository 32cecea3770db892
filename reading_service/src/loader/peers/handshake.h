#pragma once

#include <string>
#include <utility>
#include <vector>

#include "loader/peers/peer_channel.h"

namespace feedline::loading {

/// What must be the same on all ranks: names, such as "seed", and this rank's values.
using Terms = std::vector<std::pair<std::string, std::string>>;

/// Collective. Throws DistributedError on every rank, naming the odd one out, unless all agree.
void agree_on(const Terms& terms, PeerChannel& channel, int rank, std::uint64_t run,
              const PeerChannel::Waiter& waiter);

}  // namespace feedline::loading
