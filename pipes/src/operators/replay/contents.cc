#include "operators/replay/contents.h"

#include <fmt/core.h>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/input.h"

namespace feedline::engine {
namespace {

constexpr std::int64_t kBufferVersion = 1;

const char* policy_name(ReplayPolicy policy) {
  return policy == ReplayPolicy::kReservoir ? "reservoir" : "class_balanced";
}

void expect_setting(const Value& state, const char* name, const Value& own) {
  if (state[name] == own) return;
  throw StateError(fmt::format("the replay buffer's state has {} {}, and this buffer has {}", name,
                               to_string(state[name]), to_string(own)));
}

BufferContents::Reservoir decode_reservoir(const Value& encoded, std::size_t tasks) {
  const List& fields = fields_of(encoded, 4);
  BufferContents::Reservoir reservoir{fields[0], count_of(fields[1])};
  const List& indexes = fields_of(fields[3], fields[2].as_list().size());
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    reservoir.kept.push_back({count_of(fields[2].as_list()[i]), count_of(indexes[i])});
    if (reservoir.kept.back().task >= tasks || i >= reservoir.seen) {
      throw StateError("the replay buffer's state is damaged: it keeps what it has never seen");
    }
  }
  return reservoir;
}

BufferContents decode_fields(const Value& state, const BufferContents& own) {
  expect_setting(state, "version", kBufferVersion);
  expect_setting(state, "capacity", own.capacity);
  expect_setting(state, "policy", policy_name(own.policy));
  BufferContents contents{own.capacity, own.policy,
                          static_cast<std::uint64_t>(state["seed"].as_int())};
  for (const Value& task : state["pipes"].as_list()) {
    contents.tasks.push_back({std::string(task.as_str())});
  }
  for (const Value& reservoir : state["reservoirs"].as_list()) {
    contents.reservoirs.push_back(decode_reservoir(reservoir, contents.tasks.size()));
  }
  if (contents.references().size() > contents.capacity ||
      (contents.policy == ReplayPolicy::kReservoir && contents.reservoirs.size() > 1)) {
    throw StateError("the replay buffer's state is damaged: it keeps more than it can");
  }
  return contents;
}

}  // namespace

std::vector<BufferContents::Reference> BufferContents::references() const {
  std::vector<Reference> all;
  for (const Reservoir& reservoir : reservoirs) {
    all.insert(all.end(), reservoir.kept.begin(), reservoir.kept.end());
  }
  return all;
}

std::vector<std::uint64_t> BufferContents::counts() const {
  std::vector<std::uint64_t> by_task(tasks.size());
  for (const Reference& reference : references()) ++by_task[reference.task];
  return by_task;
}

std::string fingerprint_of(const Pipe& pipe) {
  const Plan plan(pipe);
  return Digest().add_text(plan.signature()).add_text(plan.data()).add_number(pipe.size()).hex();
}

Value encode_contents(const BufferContents& contents) {
  List pipes;
  for (const BufferContents::Update& task : contents.tasks) pipes.emplace_back(task.fingerprint);
  List reservoirs;
  for (const BufferContents::Reservoir& reservoir : contents.reservoirs) {
    List tasks;
    List indexes;
    for (const BufferContents::Reference& reference : reservoir.kept) {
      tasks.emplace_back(reference.task);
      indexes.emplace_back(reference.index);
    }
    reservoirs.emplace_back(
        List{reservoir.label, reservoir.seen, std::move(tasks), std::move(indexes)});
  }
  return Dict{{"version", kBufferVersion},
              {"capacity", contents.capacity},
              {"policy", policy_name(contents.policy)},
              {"seed", contents.seed},
              {"pipes", std::move(pipes)},
              {"reservoirs", std::move(reservoirs)}};
}

BufferContents decode_contents(const Value& state, const BufferContents& own) {
  const auto refusal = [](const std::exception& cause) {
    return StateError(fmt::format("this is no replay buffer's state: {}", cause.what()));
  };
  try {
    return decode_fields(unpacked(state), own);
  } catch (const TypeError& wrong) {
    throw refusal(wrong);
  } catch (const std::out_of_range& missing) {
    throw refusal(missing);
  }
}

}  // namespace feedline::engine
