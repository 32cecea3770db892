#include "provenance/reordering.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/contents.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/trail.h"
#include "operators/integers.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

using Hasher = std::uint64_t (*)(const Value&);

struct FieldHashes {
  std::uint64_t in_order = 0;
  std::uint64_t in_any_order = 0;
};

/// One field of all the samples in a list. It is hashed only if that is asked for.
class FieldValues {
 public:
  /// The fields of the first sample. Anything but a dict or a tuple is one field.
  static std::vector<FieldValues> of(const List& samples) {
    std::vector<FieldValues> fields;
    const Value& first = samples[0];
    if (first.is(Value::Kind::kDict)) {
      for (const auto& field : first.as_dict()) fields.emplace_back(samples, field.first);
    } else if (first.is(Value::Kind::kTuple)) {
      for (std::size_t i = 0; i < first.as_list().size(); ++i) fields.emplace_back(samples, i);
    } else {
      fields.emplace_back(samples, Column());
    }
    return fields;
  }

  FieldValues(const List& samples, Column key)
      : samples_(&samples), key_(std::move(key)), kind_(in(samples[0]).kind()) {}

  /// Spares hashing what cannot match, such as texts and their tokens.
  bool may_equal(const FieldValues& other) const {
    return kind_ == other.kind_ || kind_ == Value::Kind::kNone || other.kind_ == Value::Kind::kNone;
  }

  const FieldHashes& hashes(Hasher hasher) {
    if (hashes_) return *hashes_;
    FieldHashes& all = hashes_.emplace();
    for (const Value& sample : *samples_) {
      const std::uint64_t hash = hasher(in(sample));
      all.in_order = derive(all.in_order, hash);
      all.in_any_order += scramble(hash);
    }
    return all;
  }

 private:
  /// None if the sample lacks the field. An element of an array of ints is that int.
  Value in(const Value& sample) const {
    const Value* field = key_.is_none() ? &sample : nullptr;
    if (field == nullptr && sample.is(Value::Kind::kDict)) field = sample.as_dict().find(key_);
    if (key_.is(Value::Kind::kInt) && sample.is_sequence()) {
      const auto index = static_cast<std::size_t>(key_.as_int());
      if (index < sample.as_list().size()) field = &sample.as_list()[index];
    }
    if (field == nullptr) return {};
    const bool is_element = field->is(Value::Kind::kTensor) && field->as_tensor().ndim() == 0;
    const auto number = is_element ? as_whole_number(*field) : std::nullopt;
    return number ? Value(*number) : *field;
  }

  const List* samples_;
  Column key_;
  Value::Kind kind_;
  std::optional<FieldHashes> hashes_;
};

bool is_permuted(std::vector<FieldValues>& given, const List& items, Hasher hasher) {
  for (FieldValues& made : FieldValues::of(items)) {
    const auto matches = [&](std::uint64_t FieldHashes::* hash) {
      return std::ranges::any_of(given, [&](FieldValues& field) {
        return field.may_equal(made) && field.hashes(hasher).*hash == made.hashes(hasher).*hash;
      });
    };
    if (matches(&FieldHashes::in_any_order) && !matches(&FieldHashes::in_order)) {
      return true;
    }
  }
  return false;
}

Value unpacked_if_quick(const Value& value) {
  const bool is_slow = value.is(Value::Kind::kObject) && value.as_object()->unpacks_slowly();
  return is_slow ? value : unpacked(value);
}

/// Nothing unless `column` is a list, or an array of whole numbers, of `count` items.
std::optional<List> items_of(const Value& column, std::size_t count) {
  if (column.is_sequence() && column.as_list().size() == count) return column.as_list();
  if (!column.is(Value::Kind::kTensor)) return std::nullopt;
  const Tensor& tensor = column.as_tensor();
  if (tensor.size() != count || !is_whole(tensor.dtype()) || tensor.device()) return std::nullopt;
  std::vector<std::int64_t> numbers(count);
  widen(tensor.contiguous(), 0, numbers);
  return List(numbers.begin(), numbers.end());
}

}  // namespace

bool shows_reordering(const List& members, const List& items) {
  std::vector<FieldValues> given = FieldValues::of(members);
  return is_permuted(given, items, likeness_of);
}

bool shows_reordered_batch(const List& members, const Value& batch) {
  std::vector<FieldValues> given = FieldValues::of(members);
  const auto shows = [&](const Value& column) {
    const auto items = items_of(unpacked_if_quick(column), members.size());
    return items && is_permuted(given, *items, sketch_of);
  };
  const Value made = unpacked_if_quick(batch);
  if (made.is(Value::Kind::kDict)) {
    return std::ranges::any_of(made.as_dict(),
                               [&](const auto& field) { return shows(field.second); });
  }
  return shows(made) || (made.is_sequence() && std::ranges::any_of(made.as_list(), shows));
}

}  // namespace feedline::engine
