// A loader's saved state, loaded and run to the end of its epoch.

#include "feedline/core/json.h"
#include "feedline/feedline.h"
#include "fuzz/files.h"
#include "fuzz/target.h"

namespace feedline::fuzz {
namespace {

/// An input that starts with this is a replay buffer's state, and not a loader's.
constexpr std::uint8_t kOfBuffer = 0x7f;

ReplayBuffer filled_buffer() {
  ReplayBuffer buffer(4, ReplayPolicy::kClassBalanced);
  buffer.update(range(4), {.labels = List{0, 1, 0, 1}});
  buffer.update(range(10, 13), {.labels = List{1, 2, 2}});
  return buffer;
}

/// Between them, they have every operator and source that saves a position.
std::vector<Pipe> stateful_pipes() {
  const auto modulo = [](std::int64_t n) { return [n](const Value& x) { return x.as_int() % n; }; };
  const auto twice = [](const Value& x) { return List{x, x}; };
  const Pipe numbers = range(24).filter(modulo(5));
  std::vector<std::string> texts;
  for (const char* name : {"0.txt", "1.txt", "2.txt"}) {
    texts.push_back(file_of("x,y\n1,2\n3,4\n5,6\n7,8\n", name).path);
  }
  const Pipe documents = numbers.map([](const Value& x) { return List(x.as_int() % 7, x); });
  const std::string records = file_of(tf_record_of("") + tf_record_of(""), "0.tfrecord").path;
  const std::string line = std::string(40, 'x') + "\n";
  const std::string long_lines = file_of(line + line + line + line + line, "3.txt").path;
  return {range(20).shuffle().sharding_filter().batch(3),
          numbers.shuffle({.buffer_size = 6}).sharding_filter({.lanes = 3}).batch(2),
          text_lines(texts).shuffle({.buffer_size = 4}).sharding_filter({.lanes = 2}),
          csv(texts).concat({tf_record(records), range(3)}).enumerate(),
          numbers.flatmap(twice).header(30).batch(4).unbatch(),
          numbers.map_batches([](Value batch) { return batch; }, 4).repeat(2).set_length(38),
          numbers.header(5).shuffle().cycle(3).zip({numbers}),
          numbers.groupby(modulo(3), {.buffer_size = 5}),
          numbers.bucketbatch(2, {.batch_num = 2, .bucket_num = 2}).batch(2),
          documents.max_token_bucketize(8, {.buffer_size = 4}),
          documents.pack(5, {.eos = 0}),
          documents.pack(5, {.mode = PackMode::kBestFit, .buffer_size = 2}),
          numbers.mux({range(9)}).mux_longest({numbers}),
          mix({numbers, range(7).shuffle()}, {2, 1}),
          mix({text_lines(texts), numbers}, {1, 3}).sharding_filter({.lanes = 2}),
          numbers.replay(filled_buffer(), 0.25),
          numbers.random_split({1, 1}, 5, 19).front(),
          text_lines(texts).in_memory_cache().cycle(2),
          numbers.batch_by(modulo(3), 2, true),
          mix({documents, documents.shuffle({.buffer_size = 3})}, {2, 1}, MixStop::kAll, {"a", "b"},
              {{6, {1, 4}}})
              .sharding_filter({.lanes = 2})
              .map_batches([](Value batch) { return batch; }, 3)
              .pack(5, {.mode = PackMode::kBestFit, .buffer_size = 2}),
          text_lines({texts[0], long_lines}).sharding_filter({.lanes = 2}).cycle(2)};
}

const std::vector<Pipe>& pipes_with_states() {
  static const std::vector<Pipe> pipes = stateful_pipes();
  return pipes;
}

/// What a loader's poll throws when it has run for long, as a state may rightly ask it to.
struct RanLong {};

DataLoader loader_for(std::uint8_t choice) {
  const auto& pipes = pipes_with_states();
  return DataLoader(pipes[(choice & 0x7fU) % pipes.size()],
                    {.reading_service = InProcessReadingService(0),
                     .on_error = choice < 0x80 ? OnError::kRaise : OnError::kSkip,
                     .poll = [polls = 0]() mutable {
                       if (++polls > 5) throw RanLong();
                     }});
}

/// Mutations of text rarely arrive at these.
std::string with_large_numbers(std::string_view input) {
  std::string text;
  for (const char c : input) {
    text += c == '@' ? "9223372036854775807" : c == '#' ? "4294967296" : std::string(1, c);
  }
  return text;
}

bool run_buffer_state(const Value& state) {
  ReplayBuffer buffer = filled_buffer();
  try {
    buffer.load_state_dict(state);
  } catch (const StateError&) {
    return false;
  }
  for (const Value& sample : range(8).replay(buffer, 0.5)) {
    require(sample.as_int() >= 0 && sample.as_int() < 13, "only an update's samples are replayed");
  }
  buffer.update(range(2), {.labels = List{0, 3}});
  return true;
}

/// The input is the state's JSON, less the fields that only tell its pipe, and with its details
/// unquoted.
bool run_state(std::string_view input) {
  const std::uint8_t choice = take_byte(input);
  Value parsed;
  try {
    parsed = parse_json(with_large_numbers(input));
  } catch (const DataError&) {
    return false;
  }
  if (choice == kOfBuffer) return run_buffer_state(parsed);
  DataLoader loader = loader_for(choice);
  if (parsed.is(Value::Kind::kDict)) {
    Dict fields = std::move(parsed).take_dict();
    const Value own = loader.state_dict();
    for (const char* name : {"pipe", "data"}) fields.set(name, own[name]);
    if (Value* details = fields.find("details"); details && details->is(Value::Kind::kDict)) {
      try {
        *details = to_json(*details);
      } catch (const TypeError&) {
        return false;
      }
    }
    const Value* lanes = fields.find("lanes");
    // So many lanes are no mistake, but slow.
    if (lanes != nullptr && lanes->is(Value::Kind::kInt) && lanes->as_int() > 64) return false;
    parsed = std::move(fields);
  }
  try {
    loader.load_state_dict(parsed);
    std::uint64_t steps = 0;
    for (Epoch epoch = loader.iterate(); epoch.next(); loader.state_dict()) {
      require(++steps < 10'000, "no state makes a finite pipe endless");
    }
    return true;
  } catch (const Error&) {
    return false;
  } catch (const RanLong&) {
    return false;
  }
}

Seeds state_seeds() {
  Seeds seeds{char{kOfBuffer} + to_json(filled_buffer().state_dict())};
  const auto add = [&](std::size_t choice, const DataLoader& loader) {
    Dict fields = loader.state_dict().take_dict();
    for (const char* name : {"pipe", "data"}) fields.erase(name);
    fields.set("details", parse_json(fields.at("details").as_str()));
    seeds.push_back(static_cast<char>(choice) + to_json(fields));
  };
  for (std::size_t pipe = 0; pipe < pipes_with_states().size(); ++pipe) {
    for (const std::size_t choice : {pipe, pipe + 0x80}) {
      DataLoader loader = loader_for(choice);
      Epoch epoch = loader.iterate();
      for (int step = 0; step < (choice == pipe ? 2 : 5); ++step) epoch.next();
      if (choice != pipe && pipe % 2 == 1) loader.skip(1);
      add(choice, loader);
    }
  }
  return seeds;
}

const Target kState("state", run_state, state_seeds);

}  // namespace
}  // namespace feedline::fuzz
