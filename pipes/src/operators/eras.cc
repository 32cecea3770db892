#include "operators/eras.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "feedline/core/errors.h"

namespace feedline::engine {
namespace {

constexpr const char* kEras = "eras";

/// More than any row or group has had. A damaged state must not ask for all memory.
constexpr std::uint64_t kLargestSize = std::uint64_t{1} << 24U;

/// Under version 1, a state was only its list of eras.
Dict notes_in(const Value& state) {
  if (state.is_sequence()) return {{kEras, state}};
  return state.is_none() ? Dict() : state.as_dict();
}

}  // namespace

Eras::Eras(Value settings, const Value& saved)
    : notes(notes_in(saved)), settings_(std::move(settings)) {
  const Value encoded = note_in(saved, kEras);
  notes.erase(kEras);
  if (encoded.is_none()) return;
  for (const Value& entry : encoded.as_list()) {
    const List& fields = fields_of(entry, 2);
    Era& era = eras_.emplace_back(Era{fields[0]});
    if (fields[1].is_none()) continue;
    const List& end = fields_of(fields[1], 2);
    era.end = {count_of(end[0]), count_of(end[1])};
  }
}

const Value* Eras::at(const Context& context, std::uint64_t number) {
  const Place place{context.round, number};
  asked_ = std::max(asked_, {context.round, number + 1});
  for (Era& era : eras_) {
    if (!era.end && context.run().rereads == 0) era.end = place;
    if (!era.end || place < *era.end) return &era.settings;
  }
  return nullptr;
}

std::uint64_t Eras::size_at(const Context& context, std::uint64_t number) {
  const Value* old = at(context, number);
  return old != nullptr ? size_in(*old, count_of(settings_)) : count_of(settings_);
}

void Eras::forget_before(const Context& context, std::uint64_t number) {
  std::erase_if(
      eras_, [&](const Era& era) { return era.end && *era.end <= Place(context.round, number); });
}

Eras::Place Eras::reached() const {
  return eras_.empty() ? asked_ : std::max(asked_, eras_.back().end.value_or(asked_));
}

void Eras::extend(const Value& settings, Place end) {
  if (end == Place() || (!eras_.empty() && eras_.back().end >= end)) return;
  if (eras_.empty() || eras_.back().settings != settings) eras_.push_back({settings});
  eras_.back().end = end;
}

Value Eras::save(bool shared) const {
  if (shared) {
    Eras extended = *this;
    extended.extend(settings_, reached());
    return extended.save(false);
  }
  List encoded;
  for (const Era& era : eras_) {
    encoded.emplace_back(
        List{era.settings, era.end ? Value(List{era.end->first, era.end->second}) : Value()});
  }
  if (notes.empty() && encoded.empty()) return {};
  Dict state = notes;
  if (!encoded.empty()) state.set(kEras, std::move(encoded));
  return state;
}

Eras::Place Eras::common_end(const SavedLanes& saved, std::string_view what) {
  if (!saved.whole) {
    throw StateError(fmt::format(
        "the {0} have changed, but this state is one rank's own, and cannot say how far the others "
        "have read the sequence that they share. Resume this epoch with the old {0}. With "
        "sharding_filter() before that stage, or right after a mix, they can change.",
        what));
  }
  if (saved.delivered) return {0, *saved.delivered};
  Place furthest;
  for (const SavedLanes::Lane& lane : saved.lanes) {
    if (lane.dry) return {Length::kMax, Length::kMax};
    if (saved.legacy && lane.state.is_none()) {
      throw StateError(fmt::format(
          "the {0} have changed, but this state is of version 1, and does not say how far the "
          "lanes have read the sequence that they share. Take a step with the old {0}, and save "
          "again.",
          what));
    }
    furthest = std::max(furthest, Eras({}, lane.state).reached());
  }
  return furthest;
}

void Eras::retire(SavedLanes& saved, const std::function<Value(const Dict& notes)>& old,
                  std::string_view what) {
  const Place end = saved.shared ? common_end(saved, what) : Place();
  for (SavedLanes::Lane& lane : saved.lanes) {
    Eras own({}, lane.state);
    if (saved.shared) {
      for (Era& era : own.eras_) era.end = std::min(era.end.value_or(end), end);
      own.extend(old(own.notes), end);
    } else if (!own.undecided()) {
      own.eras_.push_back({old(own.notes)});
    }
    lane.state = own.save(false);
  }
}

Value Eras::with_note(const Value& state, const char* name, Value note) {
  Dict notes = notes_in(state);
  notes.erase(name);
  if (!note.is_none()) notes.append(name, std::move(note));
  return notes.empty() ? Value() : Value(std::move(notes));
}

Value Eras::note_in(const Value& state, const char* name) {
  const Dict notes = notes_in(state);
  const Value* note = notes.find(name);
  return note != nullptr ? *note : Value();
}

std::vector<Change> Resizable::changes_from(const Value& old_settings) const {
  const std::uint64_t old = size_in(old_settings, size_);
  if (old == size_) return {};
  return {{fmt::format("the {} was {} and is {}", argument_, old, size_), needs_option_}};
}

std::uint64_t size_in(const Value& settings, std::uint64_t own) {
  const std::uint64_t size = count_of(settings);
  if (size == own || (size > 0 && size <= kLargestSize)) return size;
  throw StateError(fmt::format("the state is damaged: it gives a stage the size {}", size));
}

std::vector<std::uint64_t> sizes_after(std::string_view opening, std::string_view text,
                                       std::uint64_t own) {
  std::vector<std::uint64_t> sizes{own};
  for (std::size_t at = 0; (at = text.find(opening)) != std::string_view::npos;) {
    text.remove_prefix(at + opening.size());
    std::uint64_t size = 0;
    std::from_chars(text.data(), text.data() + text.size(), size);
    if (size > 0 && size <= kLargestSize && std::ranges::count(sizes, size) == 0) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

}  // namespace feedline::engine
