#include "flat_list.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "convert.h"
#include "feedline/core/internal/prefetch.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/core/internal/surrogates.h"

namespace feedline::python {
namespace {

/// Values of Python's built-in kinds, each followed by its items, in memory that is read in order.
class FlatList final : public Object {
 public:
  std::string type_name() const override { return "list"; }
  std::size_t footprint() const override { return text_bytes_ + nodes_.capacity() * sizeof(Node); }

  /// Returns false, and is then of no use, if the value holds another kind.
  bool add(const Value& value, std::uint32_t name = 0);

  nb::object to_python() const {
    std::vector<nb::object> names;
    names.reserve(names_.size());
    for (const Value& name : names_) names.push_back(to_str(name.as_str()));
    const Node* next = nodes_.data();
    return make(next, names);
  }

 private:
  using Kind = Value::Kind;

  /// A str's characters, in the width that Python gives them.
  struct Characters {
    const std::byte* data;
    Py_UCS4 largest;
  };

  struct Node {
    Kind kind;
    /// For a dict's field: its place in `names_`.
    std::uint32_t name;
    /// How many characters or items it has.
    Py_ssize_t size = 0;
    union {
      std::int64_t integer;
      double real;
      Characters characters;
    } as{};
  };

  bool add_row(const StoredRow& row, std::uint32_t name);
  void add_text(std::string_view text, std::uint32_t name);
  template <class Unit>
  Characters narrowed(const std::u32string& points, Py_UCS4 largest);
  std::byte* room_for(std::size_t bytes);
  std::uint32_t place_of(const Value& name);
  static nb::object make(const Node*& next, const std::vector<nb::object>& names);

  std::vector<Node> nodes_;
  std::vector<Buffer> chunks_;
  std::span<std::byte> room_;  // what is left of the last one
  std::size_t text_bytes_ = 0;
  List names_;
  std::unordered_map<std::string_view, std::uint32_t> places_;
  std::uint32_t last_place_ = 0;
};

bool FlatList::add(const Value& value, std::uint32_t name) {
  switch (value.kind()) {
    case Kind::kNone:
      nodes_.push_back({Kind::kNone, name});
      return true;
    case Kind::kBool:
      nodes_.push_back({Kind::kBool, name, 0, {.integer = value.as_bool() ? 1 : 0}});
      return true;
    case Kind::kInt:
      nodes_.push_back({Kind::kInt, name, 0, {.integer = value.as_int()}});
      return true;
    case Kind::kFloat:
      nodes_.push_back({Kind::kFloat, name, 0, {.real = value.as_float()}});
      return true;
    case Kind::kStr:
      add_text(value.as_str(), name);
      return true;
    case Kind::kDict:
      if (const auto row = StoredRow::of(value)) return add_row(*row, name);
      nodes_.push_back({Kind::kDict, name, std::ssize(value.as_dict())});
      return std::ranges::all_of(value.as_dict(), [&](const Dict::Field& field) {
        return field.first.is(Kind::kStr) && add(field.second, place_of(field.first));
      });
    case Kind::kList:
    case Kind::kTuple:
      nodes_.push_back({value.kind(), name, std::ssize(value.as_list())});
      for (std::span<const Value> rest(value.as_list()); !rest.empty(); rest = rest.subspan(1)) {
        if (rest[0].kind() >= Kind::kStr) prefetch(rest.subspan(1));
        if (!add(rest[0])) return false;
      }
      return true;
    default:
      return false;
  }
}

bool FlatList::add_row(const StoredRow& row, std::uint32_t name) {
  const List& names = row.batch->names();
  nodes_.push_back({Kind::kDict, name, std::ssize(names)});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ColumnArray& column = row.batch->column(i);
    if (const auto text = column.text(row.number)) {
      add_text(*text, place_of(names[i]));
    } else if (!add(column.at(row.number), place_of(names[i]))) {
      return false;
    }
  }
  row.batch->verify();
  return true;
}

void FlatList::add_text(std::string_view text, std::uint32_t name) {
  if (is_ascii(text)) {
    std::byte* const copy = room_for(text.size());
    text.copy(reinterpret_cast<char*>(copy), text.size());
    nodes_.push_back({Kind::kStr, name, std::ssize(text), {.characters = {copy, 0x7f}}});
    return;
  }
  const std::u32string points = code_points(text);
  const char32_t largest = std::ranges::max(points);
  const Characters characters = largest <= 0xff     ? narrowed<Py_UCS1>(points, largest)
                                : largest <= 0xffff ? narrowed<Py_UCS2>(points, largest)
                                                    : narrowed<Py_UCS4>(points, largest);
  nodes_.push_back({Kind::kStr, name, std::ssize(points), {.characters = characters}});
}

template <class Unit>
FlatList::Characters FlatList::narrowed(const std::u32string& points, Py_UCS4 largest) {
  std::byte* const units = room_for(points.size() * sizeof(Unit));
  std::ranges::transform(points, reinterpret_cast<Unit*>(units),
                         [](char32_t point) { return static_cast<Unit>(point); });
  return {units, largest};
}

std::byte* FlatList::room_for(std::size_t bytes) {
  constexpr std::size_t kAlignment = 16;
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (bytes > room_.size()) {
    const std::size_t usual = std::clamp<std::size_t>(text_bytes_, 4096, 65536);
    const Buffer& chunk = chunks_.emplace_back(Buffer::allocate(std::max(bytes, usual)));
    text_bytes_ += chunk.size();
    if (bytes > usual / 2) return chunk.data();
    room_ = chunk.span();
  }
  return std::exchange(room_, room_.subspan(bytes)).data();
}

/// Most dicts have the fields of the one before, in the same order.
std::uint32_t FlatList::place_of(const Value& name) {
  if (++last_place_ >= names_.size()) last_place_ = 0;
  if (!names_.empty() && names_[last_place_] == name) return last_place_;
  const auto [known, is_new] = places_.try_emplace(name.as_str(), names_.size());
  if (is_new) names_.push_back(name);
  return last_place_ = known->second;
}

nb::object FlatList::make(const Node*& next, const std::vector<nb::object>& names) {
  const Node& node = *next++;
  switch (node.kind) {
    case Kind::kNone:
      return nb::none();
    case Kind::kBool:
      return nb::bool_(node.as.integer != 0);
    case Kind::kInt:
      return checked(PyLong_FromLongLong(node.as.integer));
    case Kind::kFloat:
      return checked(PyFloat_FromDouble(node.as.real));
    case Kind::kStr: {
      nb::object str = checked(PyUnicode_New(node.size, node.as.characters.largest));
      std::copy_n(node.as.characters.data, node.size * PyUnicode_KIND(str.ptr()),
                  static_cast<std::byte*>(PyUnicode_DATA(str.ptr())));
      return str;
    }
    case Kind::kDict: {
      nb::object dict = checked(PyDict_New());
      for (Py_ssize_t i = 0; i < node.size; ++i) {
        const nb::object& name = names[next->name];
        if (PyDict_SetItem(dict.ptr(), name.ptr(), make(next, names).ptr()) != 0) {
          throw nb::python_error();
        }
      }
      return dict;
    }
    default: {
      nb::object items = checked((node.kind == Kind::kTuple ? PyTuple_New : PyList_New)(node.size));
      for (PyObject*& item : std::span(PySequence_Fast_ITEMS(items.ptr()), node.size)) {
        item = make(next, names).release().ptr();
      }
      return items;
    }
  }
}

constexpr std::size_t kLongText = 128;

bool is_long_text(const Value& value) {
  return value.is(Value::Kind::kStr) && value.as_str().size() >= kLongText;
}

/// It goes by the first item.
bool lists_texts(const Value& value) {
  if (!value.is(Value::Kind::kList) || value.as_list().empty()) return false;
  const Value& first = value.as_list().front();
  if (!first.is(Value::Kind::kDict)) return is_long_text(first);
  if (const auto row = StoredRow::of(first)) {
    for (std::size_t i = 0; i < row->batch->names().size(); ++i) {
      if (row->batch->column(i).text(row->number).value_or("").size() >= kLongText) return true;
    }
    return false;
  }
  return std::ranges::any_of(first.as_dict(), is_long_text, &Dict::Field::second);
}

Value flattened(const Value& value) {
  if (!lists_texts(value)) return value;
  const auto flat = std::make_shared<FlatList>();
  return flat->add(value) ? Value(ObjectPtr(flat)) : value;
}

class Flattener final : public BatchPreparer {
 public:
  bool gains_from(const Value& batch) const noexcept override {
    try {
      if (!is_collated(batch)) return lists_texts(batch);
      return std::ranges::any_of(batch.as_dict(), lists_texts, &Dict::Field::second);
    } catch (...) {
      return false;  // A mapped file has gone bad, which the consumer will find.
    }
  }

  Value prepare(const Value& batch) const override {
    if (!is_collated(batch)) return flattened(batch);
    Dict fields = batch.as_dict();
    for (Dict::Field& field : fields) field.second = flattened(field.second);
    return fields;
  }

 private:
  static bool is_collated(const Value& batch) {
    return batch.is(Value::Kind::kDict) && !StoredRow::of(batch);
  }
};

}  // namespace

const BatchPreparer& flattener() {
  // Never destroyed, as threads may still use it while the process exits.
  static const auto* const only = new Flattener;
  return *only;
}

nb::object flat_list_to_python(const Object& object) {
  const auto* flat = dynamic_cast<const FlatList*>(&object);
  return flat != nullptr ? flat->to_python() : nb::object();
}

}  // namespace feedline::python
