#include "formats/example.h"

#include <fmt/core.h>
#include <protozero/pbf_reader.hpp>

#include <map>

#include "feedline/core/errors.h"

namespace feedline::io {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;
using Features = std::map<std::string_view, Value>;

constexpr std::string_view kNoExample = "the record is no Example or SequenceExample";

/// Moves to the next field `tag`, which holds a message, a string or bytes.
bool next_block(pbf_reader& message, std::uint32_t tag) {
  if (!message.next(tag)) return false;
  if (message.wire_type() != Wire::length_delimited) throw DataError(std::string(kNoExample));
  return true;
}

std::string_view text_of(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

/// How many fields `message` has.
std::uint64_t count_fields(pbf_reader message) {
  std::uint64_t count = 0;
  for (; message.next(); message.skip()) ++count;
  return count;
}

Value bytes_list(pbf_reader list, SampleBudget& budget) {
  budget.add_parsed(count_fields(list));
  List items;
  while (next_block(list, 1)) items.emplace_back(Buffer::copy_of(text_of(list)));
  return items;
}

/// Numbers may be packed, or each be a field of wire type `single`.
template <class T, class GetOne, class GetPacked>
Value number_list(pbf_reader list, Wire single, GetOne get_one, GetPacked get_packed,
                  SampleBudget& budget) {
  std::vector<T> numbers;
  while (list.next(1)) {
    if (list.wire_type() == single) {
      budget.add_parsed(1, sizeof(T));
      numbers.push_back((list.*get_one)());
    } else if (list.wire_type() == Wire::length_delimited) {
      const auto packed = (list.*get_packed)();
      budget.add_parsed(packed.size(), sizeof(T));
      for (const T number : packed) numbers.push_back(number);
    } else {
      throw DataError(std::string(kNoExample));
    }
  }
  budget.add_parsed(1, sizeof(Tensor) + SampleBudget::kBytesPerValue);
  return Tensor::of(numbers);
}

Value feature(pbf_reader message, SampleBudget& budget) {
  Value value = List();
  while (message.next()) {
    switch (message.tag_and_type()) {
      case protozero::tag_and_type(1, Wire::length_delimited):
        value = bytes_list(message.get_message(), budget);
        break;
      case protozero::tag_and_type(2, Wire::length_delimited):
        value = number_list<float>(message.get_message(), Wire::fixed32, &pbf_reader::get_float,
                                   &pbf_reader::get_packed_float, budget);
        break;
      case protozero::tag_and_type(3, Wire::length_delimited):
        value =
            number_list<std::int64_t>(message.get_message(), Wire::varint, &pbf_reader::get_int64,
                                      &pbf_reader::get_packed_int64, budget);
        break;
      default:
        message.skip();
    }
  }
  return value;
}

Value feature_list(pbf_reader message, SampleBudget& budget) {
  budget.add_parsed(count_fields(message));
  List steps;
  while (next_block(message, 1)) steps.push_back(feature(message.get_message(), budget));
  return steps;
}

/// Reads the map in each field `tag` of `example`. Of two entries with one name, the last counts.
Features read_map(pbf_reader example, std::uint32_t tag,
                  Value (*read_value)(pbf_reader, SampleBudget&), SampleBudget& budget) {
  Features features;
  while (next_block(example, tag)) {
    pbf_reader map = example.get_message();
    while (next_block(map, 1)) {
      pbf_reader key = map.get_message();
      pbf_reader value = key;
      const std::string_view name = next_block(key, 1) ? text_of(key) : "";
      budget.add_parsed(2);
      features[name] =
          read_value(next_block(value, 2) ? value.get_message() : pbf_reader(), budget);
    }
  }
  return features;
}

}  // namespace

Value parse_example(std::string_view message, SampleBudget budget) {
  try {
    // An Example is encoded like a SequenceExample that has only a context.
    const pbf_reader example(message.data(), message.size());
    Features features = read_map(example, 1, feature, budget);
    Features lists = read_map(example, 2, feature_list, budget);
    features.merge(lists);
    if (!lists.empty()) {
      throw DataError(
          fmt::format("'{}' names both a feature and a feature list", lists.begin()->first));
    }
    if (features.empty() &&
        message.find_first_not_of(std::string_view("\x0a\x12\0", 3)) != message.npos) {
      throw DataError(std::string(kNoExample));
    }
    Dict fields;
    fields.reserve(features.size());
    for (auto& [name, value] : features) fields.append(name, std::move(value));
    return fields;
  } catch (const protozero::exception& error) {
    throw DataError(fmt::format("{} ({})", kNoExample, error.what()));
  }
}

}  // namespace feedline::io
