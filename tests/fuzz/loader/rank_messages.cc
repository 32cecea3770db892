// A loader whose peers send the input's messages, and are then gone. Each message follows a byte
// that names its sender. There is one peer, or so many that they relay.

#include <mutex>
#include <thread>

#include "feedline/feedline.h"
#include "feedline/reading_service/distributed.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

int world_size(std::uint8_t choice) { return (choice & 16U) != 0 ? 9 : 2; }

class Playback final : public Communicator {
 public:
  Playback(std::string_view messages, int world) : messages_(messages), world_(world) {}

  void listen(Listener& listener) override {
    for (std::string_view message : split(messages_)) {
      const int from = 1 + take_byte(message) % (world_ - 1);
      listener.on_message(from, std::string(message));
    }
    for (int from = 1; from < world_; ++from) listener.on_closed(from, "the input has ended");
  }
  void send(int /*to*/, std::string /*message*/) override {}

 private:
  std::string_view messages_;
  int world_;
};

/// All that was sent to rank 0.
struct Tape {
  std::mutex mutex;
  std::vector<std::string> messages;
};

class Recording final : public Communicator {
 public:
  Recording(std::unique_ptr<Communicator> inner, int rank, Tape& tape)
      : inner_(std::move(inner)), rank_(rank), tape_(tape) {}

  void listen(Listener& listener) override { inner_->listen(listener); }
  void send(int to, std::string message) override {
    if (const std::lock_guard lock(tape_.mutex); to == 0) {
      tape_.messages.push_back(static_cast<char>(rank_ - 1) + message);
    }
    inner_->send(to, std::move(message));
  }

 private:
  std::unique_ptr<Communicator> inner_;
  int rank_;
  Tape& tape_;
};

class OnCallersThread final : public ReadingService {
 public:
  explicit OnCallersThread(Ranks ranks) : ranks_(std::move(ranks)) {}

  std::optional<std::size_t> threads() const override { return 0; }
  std::optional<Ranks> ranks() const override { return ranks_; }

 private:
  Ranks ranks_;
};

/// One epoch in which rank 0 runs dry early, and so is sent samples. It gathers at every step.
void run_epoch(std::uint8_t choice, Ranks ranks) {
  const std::int64_t world = ranks.world_size;
  Pipe pipe = range(10 * world).sharding_filter({.lanes = (choice & 4U) != 0 ? world + 1 : world});
  if ((choice & 8U) == 0) {
    pipe = pipe.filter(
        [=](const Value& x) { return x.as_int() % world > 0 || x.as_int() < 2 * world; });
  }
  DataLoader loader(pipe.batch(2).collate(), {.reading_service = OnCallersThread(std::move(ranks)),
                                              .uneven = static_cast<Uneven>(choice & 3U)});
  for (const Value& step : loader) {
    const Value batch = step.is(Value::Kind::kTuple) ? step[0] : step;
    const List names(batch.as_tensor().size(), "name");
    loader.gather(Dict{{"rows", Value::tuple({batch, batch})}, {"names", names}});
    loader.state_dict();
  }
}

bool run_rank_messages(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  const auto connect = [&](const Poll& /*poll*/) {
    return std::make_unique<Playback>(input, world_size(choice));
  };
  try {
    run_epoch(choice, {.world_size = world_size(choice), .connect = connect});
    return true;
  } catch (const Error&) {
    return false;
  } catch (const std::invalid_argument&) {
    // A sample that cannot be collated, or outputs that cannot be gathered.
    return false;
  }
}

Seeds rank_message_seeds() {
  Seeds seeds;
  for (const char choice : {'\0', '\1', '\2', '\3', '\4', '\6', '\x08', '\x10', '\x13'}) {
    Tape tape;
    std::vector<std::jthread> threads;
    for (const Service& service : in_memory_ranks(world_size(choice))) {
      Ranks ranks = service->ranks().value();
      ranks.connect = [&tape, rank = ranks.rank, connect = ranks.connect](const Poll& poll) {
        return std::make_unique<Recording>(connect(poll), rank, tape);
      };
      threads.emplace_back(run_epoch, choice, std::move(ranks));
    }
    threads.clear();
    seeds.push_back(choice + join(tape.messages));
  }
  return seeds;
}

const Target kRankMessages("rank_messages", run_rank_messages, rank_message_seeds);

}  // namespace
}  // namespace feedline::fuzz
