#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/core/internal/wire.h"

// What ranks tell each other. A message of a Communicator holds any number of letters.

namespace feedline::loading {

enum class Topic : std::uint8_t {
  // Each rank sends one of these to all.
  kHello,
  kReport,
  kGather,
  // These go straight to the rank that needs them.
  kSamples,
  kIterableDigests,
  kGatherOfRest,  ///< among the ranks that have not left, so it cannot rely on relays
  // Notices, for which nobody waits.
  kLeft,
  kFault,   ///< its number is how many batches came before the fault
  kClosed,  ///< from a rank's neighbours, in its name
  kSilent,  ///< likewise. Its number is 1 if the rank does not answer, and 0 if it does again.
  kPing,
  kPong,
  // These carry an estate, which is a row of encoded kLeft and kFault letters.
  kEstate,  ///< only as news
  kOffer,   ///< for the receiver to keep
  kAnswer,  ///< its number is 1 if the offer is accepted
};

constexpr bool is_from_all(Topic topic) { return topic <= Topic::kGather; }
constexpr bool is_notice(Topic topic) { return topic >= Topic::kLeft; }
constexpr bool carries_estate(Topic topic) { return topic >= Topic::kEstate; }

struct Tag {
  std::uint64_t run = 0;
  Topic topic = Topic::kHello;
  std::uint64_t number = 0;

  void write(WireWriter& out) const;
  static Tag read(WireReader& in);

  friend auto operator<=>(const Tag&, const Tag&) = default;
};

/// It does not own its payload.
struct Letter {
  int origin = 0;
  /// Whether it is for its receiver alone. Otherwise it is for all, and travels by the Routes.
  bool is_direct = false;
  Tag tag{};
  std::string_view payload{};

  std::string encode() const;
};

/// The letters refer to `message`. Throws Error if it is damaged.
std::vector<Letter> decode_letters(std::string_view message, int world_size);

}  // namespace feedline::loading
