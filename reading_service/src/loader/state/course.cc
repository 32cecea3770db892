#include "loader/state/course.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "feedline/core/errors.h"
#include "feedline/core/internal/digest.h"

namespace feedline::loading {
namespace {

using engine::count_of;
using engine::fields_of;
using engine::StageId;

/// The part's stages that draw random numbers, by family.
std::vector<std::vector<StageId>> drawing_stages(const engine::Plan& plan,
                                                 const engine::PlanPart& part) {
  std::vector<std::vector<StageId>> families;
  for (const StageId id : part.stages) {
    const Randomness randomness = plan[id].traits().randomness;
    // A lookup's input numbers its shuffles by itself.
    if (randomness == Randomness::kNone ||
        (plan[id].fixed_order && randomness == Randomness::kOrder)) {
      continue;
    }
    const std::size_t family = static_cast<std::size_t>(randomness) - 1;
    families.resize(std::max(families.size(), family + 1));
    families[family].push_back(id);
  }
  return families;
}

void expect_same_source(const engine::PlanPart& part, const SavedPart& saved) {
  const bool same_stages = saved.pipe == abridged(part.signature);
  if (same_stages && saved.data == abridged(part.data)) return;
  throw StateError(fmt::format(
      "the state was saved {} for source '{}'.\n  saved: '{}'\n  now:   '{}'\nA source must stay "
      "as it is to go on where it was. Add new files as a source with another name, and pass "
      "strict=False to load_state_dict().",
      same_stages ? "from other data, or the files have changed," : "from another pipe", part.name,
      same_stages ? saved.data : saved.pipe, abridged(same_stages ? part.data : part.signature)));
}

/// Far from the numbers that plans give, with room for the streams that follow it.
std::uint32_t new_stream(const std::string& key, std::size_t place) {
  const std::uint64_t hash = Digest().add_text(key).add_number(place).value();
  return static_cast<std::uint32_t>(hash >> 44U << 10U) | 1U << 30U;
}

}  // namespace

std::size_t place_of(const engine::Plan& plan, StageId id) {
  return static_cast<std::size_t>(std::ranges::find(plan.adjustables(), id) -
                                  plan.adjustables().begin());
}

SavedPart SavedPart::of(const engine::Plan& plan, const engine::PlanPart& part, bool with_streams) {
  SavedPart saved{part.key, abridged(part.signature), abridged(part.data)};
  for (const StageId id : part.stages) {
    const auto* adjustable = plan[id].find<engine::Adjustable>();
    if (adjustable) saved.adjustables.push_back({place_of(plan, id), adjustable->settings()});
  }
  if (!with_streams) return saved;
  for (const std::vector<StageId>& family : drawing_stages(plan, part)) {
    List streams;
    for (const StageId id : family) streams.emplace_back(plan[id].first_stream);
    saved.streams.emplace_back(std::move(streams));
  }
  return saved;
}

SavedPart SavedPart::decode(const Value& encoded) {
  const List& fields = fields_of(encoded, 5, 1);
  SavedPart part{.key = std::string(fields[0].as_str()),
                 .pipe = std::string(fields[1].as_str()),
                 .data = std::string(fields[2].as_str()),
                 .streams = fields[4].as_list(),
                 .absent = fields.size() > 5};
  for (const Value& entry : fields[3].as_list()) {
    part.adjustables.push_back({count_of(fields_of(entry, 2)[0]), entry[1]});
  }
  return part;
}

Value SavedPart::encode() const {
  List stages;
  for (const Adjustable& stage : adjustables)
    stages.emplace_back(List{stage.place, stage.settings});
  List fields{key, pipe, data, std::move(stages), streams};
  if (absent) fields.emplace_back("absent");
  return fields;
}

SavedParts saved_parts(const engine::Plan& plan) {
  const std::vector<engine::PlanPart> parts = engine::parts_of(plan);
  SavedParts saved;
  for (const engine::PlanPart& part : parts) {
    saved.push_back(SavedPart::of(plan, part, parts.size() > 1));
  }
  return saved;
}

std::optional<Course> Course::compare(const engine::Plan& plan, SavedParts saved) {
  Course course(plan);
  for (const engine::PlanPart& part : course.parts_) {
    const auto found = std::ranges::find(saved, part.key, &SavedPart::key);
    const bool is_new = found == saved.end();
    if (part.key.empty() &&
        (is_new || found->pipe != abridged(part.signature) || found->data != abridged(part.data))) {
      return std::nullopt;
    }
    course.saved_.push_back(is_new ? std::nullopt : std::optional(*found));
    if (is_new) continue;
    expect_same_source(part, *found);
    auto stage = found->adjustables.begin();
    for (const StageId id : part.stages) {
      const auto* adjustable = plan[id].find<engine::Adjustable>();
      if (adjustable == nullptr) continue;
      if (stage == found->adjustables.end()) {
        throw StateError("the state is damaged: it lacks the settings of a stage");
      }
      if (std::ranges::count(course.stages_, id, &AdjustedStage::id) == 0) {
        course.stages_.push_back(
            {id, *stage, adjustable->changes_from(stage->settings), found->absent});
      }
      ++stage;
    }
    saved.erase(found);
  }
  course.absent_ = std::move(saved);
  return course;
}

std::string Course::check(bool strict) const {
  std::vector<std::string> words;
  bool needs_option = false;
  for (const AdjustedStage& stage : stages_) {
    for (const engine::Change& change : stage.changes) {
      if (std::ranges::count(words, change.words) == 0) words.push_back(change.words);
      needs_option |= change.needs_option;
    }
  }
  std::string text = fmt::to_string(fmt::join(words, "; "));
  if (!strict || !needs_option) return text;
  throw StateError(fmt::format(
      "the state was saved from another pipe: {}. To go on with that, pass strict=False to "
      "load_state_dict(). If a trainer makes that call, set loader.strict_loading = False.",
      text));
}

std::vector<std::uint32_t> Course::first_streams() const {
  const engine::Plan& plan = *plan_;
  if (parts_.size() == 1) return {};
  std::map<StageId, std::uint32_t> kept;
  std::map<StageId, std::uint32_t> fresh;
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    const auto families = drawing_stages(plan, parts_[index]);
    const List& saved = saved_[index] ? saved_[index]->streams : List();
    for (std::size_t family = 0; family < families.size(); ++family) {
      const List& streams = family < saved.size() ? saved[family].as_list() : List();
      for (std::size_t place = 0; place < families[family].size(); ++place) {
        const StageId id = families[family][place];
        fresh.emplace(id, new_stream(parts_[index].key, place));
        if (place >= streams.size()) continue;
        const auto stream = static_cast<std::uint32_t>(count_of(streams[place]));
        if (kept.emplace(id, stream).first->second == stream ||
            plan[id].traits().signature.empty()) {
          continue;
        }
        throw StateError(fmt::format(
            "source '{}' shares its stage {} with another source, and did not when the state was "
            "saved. Give each a stage of its own.",
            parts_[index].name, plan[id].traits().name));
      }
    }
  }

  std::vector<std::uint32_t> own;
  for (const engine::Stage& stage : plan.stages()) own.push_back(stage.first_stream);
  std::vector<std::uint32_t> streams = own;
  std::map<const void*, std::uint32_t> of_siblings;
  const auto assign = [&](StageId id, std::uint32_t stream) {
    const void* siblings = plan[id].traits().as<engine::kind::Filter>().siblings.get();
    streams[id] = siblings ? of_siblings.emplace(siblings, stream).first->second : stream;
  };
  for (const auto& [id, stream] : kept) assign(id, stream);
  for (const auto& [id, stream] : fresh) {
    if (!kept.contains(id)) assign(id, stream);
  }
  return streams == own ? std::vector<std::uint32_t>() : streams;
}

void Course::carry_over(Position& position, std::uint64_t lane_count, bool strict) const {
  // For each state that a lane has from now on, its place in the saved lane.
  std::vector<std::optional<std::uint64_t>> places(plan_->adjustables().size());
  for (const AdjustedStage& stage : stages_) places[place_of(*plan_, stage.id)] = stage.saved.place;
  List absent;
  for (SavedPart part : absent_) {
    for (SavedPart::Adjustable& stage : part.adjustables) {
      places.emplace_back(std::exchange(stage.place, places.size()));
    }
    part.absent = true;
    absent.push_back(part.encode());
  }
  if (!absent.empty()) position.absent = std::move(absent);

  auto lanes = std::make_shared<std::vector<LanePosition>>(*position.lanes);
  for (LanePosition& lane : *lanes) {
    const List& saved = lane.states.is_none() ? List() : lane.states.as_list();
    List states;
    for (const auto& place : places) {
      states.push_back(place && *place < saved.size() ? saved[*place] : Value());
    }
    lane.states = std::move(states);
  }
  adjust_lanes(
      *plan_, stages_, *lanes,
      {.whole = lanes->size() >= lane_count, .strict = strict, .legacy = position.version == 1},
      lane_count);
  for (LanePosition& lane : *lanes) lane.states = engine::pack_lane_states(lane.states.as_list());
  position.lanes = lanes;
}

}  // namespace feedline::loading
