#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "feedline/pipes/internal/adjustable.h"

namespace feedline::engine {

/// The settings that a stage had in one lane before they were changed at a resume.
///
/// Later stages restore themselves by reading again from a mark, and must be given the samples that
/// they had before. So old settings hold for every sample that is made again, and end with the
/// first that is not. That place is then kept until no mark lies before it.
///
/// Where several cursors read one sequence, old settings must end at the same sample in all. Each
/// lane then saves how far it has come, and they end at the furthest of those.
class Eras : public LaneState {
 public:
  /// `settings` are those in force. Throws StateError.
  Eras(Value settings, const Value& saved);

  /// The state of the context's stage and lane.
  template <class Own = Eras>
  static Own& of(const Context& context) {
    return dynamic_cast<Own&>(*context.run().lane_states.at({context.owner(), context.stage()}));
  }

  /// The old settings for the context's sample `number`, or null if those in force apply.
  const Value* at(const Context& context, std::uint64_t number);

  /// The same for a `Resizable` stage: the size that applies to that sample.
  std::uint64_t size_at(const Context& context, std::uint64_t number);
  /// For a cursor that is restored to that sample.
  void forget_before(const Context& context, std::uint64_t number);

  /// Notes in each lane that its samples so far were made under what `old` gives for its notes.
  /// `what` names the settings in errors, as in "weights of mix".
  static void retire(SavedLanes& saved, const std::function<Value(const Dict& notes)>& old,
                     std::string_view what);

  /// `state` with one note set, or removed if `note` is None.
  static Value with_note(const Value& state, const char* name, Value note);
  /// None if there is no such note.
  static Value note_in(const Value& state, const char* name);

  Value save(bool shared) const override;
  /// What is read again decides where old settings end, so nothing may be made early.
  bool allows_reading_ahead() const override { return !undecided(); }

  /// Whatever else the stage keeps in the lane, as plain JSON data.
  Dict notes;

 private:
  /// `Context::round`, and the number of a sample within it.
  using Place = std::pair<std::uint64_t, std::uint64_t>;

  struct Era {
    Value settings;
    std::optional<Place> end{};
  };

  bool undecided() const noexcept { return !eras_.empty() && !eras_.back().end; }
  /// After the furthest sample that was asked for, or that has settings noted.
  Place reached() const;
  /// Notes that, after the earlier ones, `settings` hold at least up to `end`.
  void extend(const Value& settings, Place end);
  static Place common_end(const SavedLanes& saved, std::string_view what);

  Value settings_;
  std::vector<Era> eras_;
  Place asked_;
};

/// An `Adjustable` whose only setting is a size, and whose lanes keep `Eras`.
class Resizable : public Adjustable {
 public:
  /// `argument` is as in "seq_len of pack". `needs_option` is that of a `Change`.
  Resizable(std::uint64_t size, const char* argument, bool needs_option)
      : size_(size), argument_(argument), needs_option_(needs_option) {}

  std::uint64_t size() const noexcept { return size_; }

  Value settings() const final { return size_; }
  std::vector<Change> changes_from(const Value& old_settings) const final;
  std::unique_ptr<LaneState> load(const Value& saved) const final {
    return std::make_unique<Eras>(size_, saved);
  }

 private:
  std::uint64_t size_;
  const char* argument_;
  bool needs_option_;
};

/// The size in a stage's settings. Throws StateError unless it is `own` or could have been.
std::uint64_t size_in(const Value& settings, std::uint64_t own);

/// `own`, and each other number that follows `opening` in a signature's `text`.
std::vector<std::uint64_t> sizes_after(std::string_view opening, std::string_view text,
                                       std::uint64_t own);

}  // namespace feedline::engine
