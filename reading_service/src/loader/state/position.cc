#include "loader/state/position.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"
#include "feedline/core/json.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/exclusions.h"
#include "loader/state/course.h"
#include "loader/state/ledgers.h"

namespace feedline::loading {
namespace {

using engine::count_of;
using engine::fields_of;
using Kind = Value::Kind;

constexpr std::uint64_t kMostLanes = std::uint64_t{1} << 24U;

const Value& field(const Dict& state, const char* name) {
  const Value* value = state.find(name);
  if (value == nullptr)
    throw StateError(fmt::format("this is no loader's state: it has no '{}'", name));
  return *value;
}

std::uint64_t count_field(const Dict& state, const char* name) {
  const Value& value = field(state, name);
  if (!value.is(Kind::kInt) || value.as_int() < 0) {
    throw StateError(fmt::format("the state is damaged: its '{}' is {}", name, to_string(value)));
  }
  return count_of(value);
}

void expect_same(const Dict& state, const char* name, const std::string& own, const char* what,
                 const char* advice) {
  const Value& saved = field(state, name);
  if (saved == Value(abridged(own))) return;
  throw StateError(fmt::format("the state was saved {}.\n  saved: {}\n  now:   '{}'{}", what,
                               to_string(saved), abridged(own), advice));
}

Value encode_lanes(const std::vector<LanePosition>& lanes) {
  List encoded;
  for (const LanePosition& lane : lanes) {
    // With nothing to pass over, it does not matter what follows the mark.
    const bool rereads = lane.mark.skip > 0 || lane.is_inside_group();
    const engine::Mark mark = rereads ? lane.mark : engine::Mark{lane.mark.from};
    List entry{lane.lane, lane.taken, lane.dry ? Value() : mark.encode(), lane.states, lane.begun};
    // A ledger may let a dry lane start again.
    const bool is_over = lane.dry && !lane.account.ledger;
    if (lane.begun == 0) entry.resize(is_over || lane.states.is_none() ? 3 : 4);
    if (!is_over && !lane.gates.is_none()) {
      entry = {entry[0], entry[1], entry[2], lane.states, lane.begun, lane.gates};
    }
    encoded.emplace_back(std::move(entry));
  }
  return encoded;
}

std::vector<LanePosition> decode_lanes(const Value& encoded, const State& state) {
  const OwnerRank owner = state.position.owner.value_or(OwnerRank{});
  std::vector<LanePosition> lanes;
  std::uint64_t expected = owner.rank;
  for (const Value& entry : encoded.as_list()) {
    const List& fields = fields_of(entry, 3, 3);
    if (count_of(fields[0]) != expected) break;
    lanes.push_back(
        {expected, count_of(fields[1]), engine::Mark::decode(fields[2]), fields[2].is_none()});
    if (fields.size() > 3) lanes.back().states = fields[3];
    if (fields.size() > 4) lanes.back().begun = count_of(fields[4]);
    if (fields.size() > 5) lanes.back().gates = fields[5];
    expected += owner.world;
  }
  if (lanes.size() != encoded.as_list().size() || expected < state.lanes ||
      (!lanes.empty() && lanes.back().lane >= state.lanes)) {
    throw StateError("the state is damaged: its positions do not match its lanes");
  }
  return lanes;
}

void decode_stream(const Dict& fields, State& state) {
  Position& position = state.position;
  if (fields.find("rank") != nullptr) {
    position.owner = {count_field(fields, "rank"), count_field(fields, "world_size")};
  }
  if (state.lanes > kMostLanes || (position.owner && position.owner->world == 0)) {
    throw StateError("the state is damaged: its number of lanes or ranks is impossible");
  }
  if (const Value* lanes = fields.find("positions")) {
    std::vector<LanePosition> decoded = decode_lanes(*lanes, state);
    if (const Value* ledgers = fields.find("ledgers")) decode_ledgers(*ledgers, decoded);
    position.lanes = std::make_shared<std::vector<LanePosition>>(std::move(decoded));
  }
  if (fields.find("began_under") != nullptr) position.version = 1;
  if (fields.find("excluded_inside") != nullptr) {
    position.excluded_inside = count_field(fields, "excluded_inside");
  }
  if (fields.find("skip_steps") != nullptr) {
    position.skip_steps = count_field(fields, "skip_steps");
    position.skip_size = count_field(fields, "skip_size");
  }
}

Dict details_of(const engine::Plan& plan, const State& state) {
  const Position& position = state.position;
  Dict fields;
  if (const std::string versions = plan.versions(); !versions.empty() && !position.at_start()) {
    fields.append("replay", versions);
  }
  if (state.spent && plan.any(&engine::Traits::can_change)) fields.append("spent", true);
  if (plan.exclusions()) fields.append("excluded", plan.exclusions()->encoded());
  if (plan.indexed()) return fields;
  if (position.excluded_inside > 0) fields.append("excluded_inside", position.excluded_inside);
  if (plan.options().skip_errors) fields.append("skips_errors", true);
  if (position.version != kStateVersion) fields.append("began_under", position.version);
  if (position.lanes) fields.append("positions", encode_lanes(*position.lanes));
  if (!plan.adjustables().empty()) {
    List parts;
    for (const SavedPart& part : saved_parts(plan)) parts.push_back(part.encode());
    if (!position.absent.is_none()) {
      std::ranges::copy(position.absent.as_list(), std::back_inserter(parts));
    }
    fields.append("parts", std::move(parts));
  }
  if (position.lanes) {
    if (!plan.options().first_streams.empty()) fields.append("renumbered", true);
    Value ledgers = encode_ledgers(plan, *position.lanes, state.lanes);
    if (!ledgers.is_none()) fields.append("ledgers", std::move(ledgers));
  }
  if (position.owner) {
    fields.append("rank", position.owner->rank);
    fields.append("world_size", position.owner->world);
  }
  if (position.skip_steps > 0) {
    fields.append("skip_steps", position.skip_steps);
    fields.append("skip_size", position.skip_size);
  }
  return fields;
}

Dict details_in(const Dict& state) {
  try {
    return parse_json(field(state, "details").as_str()).take_dict();
  } catch (const DataError& wrong) {
    throw StateError(fmt::format("the state's details are damaged: {}", wrong.what()));
  }
}

/// Nothing if the plan has no adjustable stages. Throws StateError if it cannot go on from there.
std::optional<Course> find_course(const Pipe& pipe, const engine::Plan& plan, const Dict& fields,
                                  const Dict& details) {
  const Value* encoded = details.find("parts");
  const bool infers = encoded == nullptr && !plan.adjustables().empty();
  SavedParts parts =
      infers ? infer_parts(pipe, plan, fields, details.find("weights")) : SavedParts();
  for (const Value& part : encoded != nullptr ? encoded->as_list() : List()) {
    parts.push_back(SavedPart::decode(part));
  }
  if (auto course = parts.empty() ? std::nullopt : Course::compare(plan, std::move(parts))) {
    return course;
  }
  const char* advice =
      infers && field(fields, "version") == Value(1)
          ? "\nA state of version 1 says little about its sources. To change them or seq_len with "
            "strict=False, load it into the pipe as it was, and save it again. Give a source a "
            "weight of 0 before you remove it."
          : "";
  expect_same(fields, "pipe", plan.signature(), "from another pipe", advice);
  expect_same(fields, "data", plan.data(), "from other data, or the files have changed", advice);
  if (plan.adjustables().empty()) return std::nullopt;
  throw StateError("the state is damaged: its parts are not those of its pipe");
}

/// With `renumbers`, stages may have had other random streams than the plan gives them.
void follow(const Course& course, bool strict, bool renumbers, State& state) {
  state.changes = course.check(strict);
  if (!state.position.lanes) return;
  if (renumbers) state.first_streams = course.first_streams();
  course.carry_over(state.position, state.lanes, strict);
}

State decode_fields(const Pipe& pipe, const engine::Plan& plan, const Dict& fields, bool strict) {
  const Value& version = field(fields, "version");
  if (!version.is(Kind::kInt) || version.as_int() < 1 || version.as_int() > kStateVersion) {
    throw StateError(
        fmt::format("the state has format version {}, and this release reads versions 1 to {}",
                    to_string(version), kStateVersion));
  }
  const bool is_same = field(fields, "pipe") == Value(abridged(plan.signature()));
  const Dict details = details_in(fields);
  const std::optional<Course> course = find_course(pipe, plan, fields, details);
  State state{{.seed = static_cast<std::uint64_t>(field(fields, "seed").as_int()),
               .epoch = count_field(fields, "epoch"),
               .samples = count_field(fields, "samples"),
               .batches = count_field(fields, "batches")}};
  if (!state.position.at_start()) state.position.version = version.as_int();
  if (const Value* excluded = details.find("excluded")) state.excluded = *excluded;
  state.lanes = count_field(fields, "lanes");
  if (state.lanes > 0) decode_stream(details, state);
  if (course) follow(*course, strict, details.find("renumbered") != nullptr || !is_same, state);

  const engine::Stage& body = plan[plan.body()];
  const Position& position = state.position;
  const Value* versions = details.find("replay");
  const bool versions_differ =
      (versions != nullptr ? *versions : Value("")) != Value(plan.versions());
  if (versions_differ && details.find("spent") != nullptr) {
    return {.position = position.start_of(position.epoch + 1), .excluded = state.excluded};
  }
  if (versions_differ && !position.at_start()) {
    throw StateError(
        "the state was saved inside an epoch that began with other samples in the replay buffer. "
        "Restore the buffer first, as it was at that epoch's start.");
  }
  if (state.lanes == 0 && position.samples > 0 && !body.indexed && body.traits().indexed) {
    throw StateError(
        "on_error=\"skip\" makes a stream of a pipe that has stages after a batch(), so it cannot "
        "be turned on in mid-epoch. Resume without it, or from the start of an epoch.");
  }
  if (!position.lanes && position.samples > (body.indexed ? body.traits().length.count : 0)) {
    throw StateError("the state is damaged: its position is outside the pipe");
  }
  const bool had_skips = details.find("skips_errors") != nullptr && !position.at_start();
  if (!had_skips && plan.options().skip_errors) {
    // What had been read ahead may include the sample that is now to be skipped.
    state.position.forget_read_ahead();
  }
  if ((had_skips && !plan.options().skip_errors) ||
      (plan.indexed() && (position.lanes || position.skip_steps > 0))) {
    throw StateError("the state was saved with on_error=\"skip\", which this epoch must keep");
  }
  return state;
}

}  // namespace

bool Position::is_inside_group() const {
  return lanes && std::ranges::any_of(*lanes, &LanePosition::is_inside_group);
}

void Position::forget_read_ahead() {
  if (!lanes) return;
  const auto all = std::make_shared<LanePositions::All>(*lanes);
  for (LanePosition& lane : *all) lane.mark.forget_beyond();
  lanes = all;
}

std::string abridged(const std::string& text) {
  constexpr std::size_t kLongest = 200;
  std::string result = text.substr(0, kLongest);
  for (char& character : result) {
    if (character < ' ' || character > '~') character = '?';
  }
  return result == text ? result : fmt::format("{}... ({})", result, Digest().add_text(text).hex());
}

/// Every state has the same keys, with no dict below them: torch.distributed.checkpoint loads only
/// what it finds in a fresh loader's state.
Value encode_state(const engine::Plan& plan, const State& state) {
  const Position& position = state.position;
  std::string details;
  try {
    details = to_json(details_of(plan, state));
  } catch (const TypeError& unfit) {
    throw StateError(
        fmt::format("a source's or operator's own state is not plain JSON data: {}", unfit.what()));
  }
  return Dict{{"version", kStateVersion},
              {"pipe", abridged(plan.signature())},
              {"data", abridged(plan.data())},
              {"seed", position.seed},
              {"epoch", position.epoch},
              {"samples", position.samples},
              {"batches", position.batches},
              {"lanes", plan.indexed() ? 0 : state.lanes},
              {"details", details}};
}

bool began_under_first_release(const engine::Plan& first, const Value& value) {
  const Value state = unpacked(value);
  const Value* pipe = state.is(Kind::kDict) ? state.as_dict().find("pipe") : nullptr;
  return pipe != nullptr && *pipe == Value(abridged(first.signature()));
}

State decode_state(const Pipe& pipe, const engine::Plan& plan, const Value& value, bool strict) {
  try {
    return decode_fields(pipe, plan, unpacked(value).as_dict(), strict);
  } catch (const TypeError& wrong) {
    throw StateError(fmt::format("this is no loader's state: {}", wrong.what()));
  }
}

}  // namespace feedline::loading
