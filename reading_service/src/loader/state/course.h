// What a state says about the parts of its pipe, and how it goes on in a pipe that differs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "feedline/pipes/internal/adjustable.h"
#include "feedline/pipes/internal/parts.h"
#include "loader/state/position.h"

namespace feedline::loading {

/// The place of an `Adjustable` stage in a lane's states.
std::size_t place_of(const engine::Plan& plan, engine::StageId id);

/// A part of a plan, as a state has it.
struct SavedPart {
  static SavedPart of(const engine::Plan& plan, const engine::PlanPart& part, bool with_streams);
  static SavedPart decode(const Value& encoded);
  Value encode() const;

  struct Adjustable {
    /// Its place in a lane's states.
    std::uint64_t place = 0;
    Value settings{};
  };

  std::string key{};
  std::string pipe{};
  std::string data{};
  std::vector<Adjustable> adjustables{};
  /// For each family of random numbers, the first stream of each stage that draws from it.
  List streams{};
  /// It has left the pipe, and may come back.
  bool absent = false;
};

using SavedParts = std::vector<SavedPart>;

SavedParts saved_parts(const engine::Plan& plan);

/// An `Adjustable` stage of the plan that the state has too.
struct AdjustedStage {
  engine::StageId id = 0;
  SavedPart::Adjustable saved{};
  std::vector<engine::Change> changes{};
  /// Its part was absent.
  bool returns = false;
};

/// A comparison of a state's parts with a plan's. The plan must outlive it.
class Course {
 public:
  /// Nothing if they differ outside the named sources. Throws StateError if one of those does.
  static std::optional<Course> compare(const engine::Plan& plan, SavedParts saved);

  /// What differs, in words. With `strict`, it throws StateError for what needs `strict=False`.
  std::string check(bool strict) const;

  /// As in `PlanOptions`: the streams that the stages had. Empty if those are the plan's own.
  std::vector<std::uint32_t> first_streams() const;

  /// Rewrites the lanes of `position`, and notes the parts that are absent from now on. Throws
  /// StateError if that would lose or repeat samples.
  void carry_over(Position& position, std::uint64_t lane_count, bool strict) const;

 private:
  explicit Course(const engine::Plan& plan) : plan_(&plan), parts_(engine::parts_of(plan)) {}

  const engine::Plan* plan_;
  std::vector<engine::PlanPart> parts_;
  /// For each of those, unless it is new.
  std::vector<std::optional<SavedPart>> saved_;
  SavedParts absent_;
  std::vector<AdjustedStage> stages_;
};

/// The part of `carry_over` that follows once each lane's states are in the plan's order.
void adjust_lanes(const engine::Plan& plan, const std::vector<AdjustedStage>& stages,
                  std::vector<LanePosition>& lanes, const engine::SavedLanes& facts,
                  std::uint64_t lane_count);

/// The parts of the pipe that a state of version 1 was saved from. It holds only the texts of the
/// whole, so this looks for a forerunner of `pipe` that has those. Empty if there is none.
SavedParts infer_parts(const Pipe& pipe, const engine::Plan& plan, const Dict& state,
                       const Value* weights);

}  // namespace feedline::loading
