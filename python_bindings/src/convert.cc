#include "convert.h"

#include <array>
#include <span>
#include <string>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/prefetch.h"
#include "feedline/core/internal/record_batch.h"
#include "feedline/core/internal/surrogates.h"
#include "feedline/core/json.h"
#include "flat_list.h"

namespace feedline::python {
namespace {

using Kind = Value::Kind;

/// Deeper than any data, so a container that gets here holds itself.
constexpr int kMaxDepth = 1500;
struct TooDeep {};

/// Larger bytes objects are shared rather than copied.
constexpr std::size_t kLargestCopied = 1024;

Value convert(PyObject* object, int depth);

List convert_items(PyObject* sequence, int depth) {
  List items;
  items.reserve(static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence)));
  // Converting an item can run Python code, which may change a list.
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence); ++i) {
    const nb::object item = nb::borrow(PySequence_Fast_GET_ITEM(sequence, i));
    items.push_back(convert(item.ptr(), depth + 1));
  }
  return items;
}

Dict convert_fields(PyObject* dict, int depth) {
  Dict fields;
  fields.reserve(static_cast<std::size_t>(PyDict_GET_SIZE(dict)));
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
    const nb::object held = nb::borrow(value);
    Value name = convert(nb::borrow(key).ptr(), depth + 1);
    fields.append(std::move(name), convert(held.ptr(), depth + 1));
  }
  return fields;
}

Value convert_bytes(PyObject* bytes) {
  char* data = PyBytes_AS_STRING(bytes);
  const auto size = static_cast<std::size_t>(PyBytes_GET_SIZE(bytes));
  if (size <= kLargestCopied) return Buffer::copy_of({data, size});
  return Buffer(std::make_shared<Reference>(bytes), reinterpret_cast<std::byte*>(data), size);
}

Value convert_str(PyObject* str) {
  Py_ssize_t size = 0;
  const char* utf8 = PyUnicode_AsUTF8AndSize(str, &size);
  if (utf8 != nullptr) return std::string_view(utf8, static_cast<std::size_t>(size));
  PyErr_Clear();
  std::string text;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(str); ++i) {
    append_code_point(PyUnicode_READ_CHAR(str, i), text);
  }
  return text;
}

Value convert(PyObject* object, int depth) {
  if (depth > kMaxDepth) throw TooDeep();
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return number;
  } else if (PyUnicode_CheckExact(object)) {
    return convert_str(object);
  } else if (PyFloat_CheckExact(object)) {
    return PyFloat_AS_DOUBLE(object);
  } else if (PyDict_CheckExact(object)) {
    return convert_fields(object, depth);
  } else if (PyList_CheckExact(object)) {
    return convert_items(object, depth);
  } else if (PyTuple_CheckExact(object)) {
    return Value::tuple(convert_items(object, depth));
  } else if (PyBytes_CheckExact(object)) {
    return convert_bytes(object);
  } else if (PyBool_Check(object)) {
    return object == Py_True;
  } else if (object == Py_None) {
    return {};
  } else if (auto tensor = view_array(object)) {
    return std::move(*tensor);
  }
  return wrap_object(object);
}

/// Samples repeat their keys, and a str that is used again has its hash already.
nb::object key_to_python(const Value& key, Framework tensors) {
  constexpr std::size_t kLongestKept = 40;
  if (!key.is(Kind::kStr) || key.as_str().size() > kLongestKept) return to_python(key, tensors);
  static auto* const kept = new std::array<std::pair<std::string, nb::object>, 128>;
  const std::string_view text = key.as_str();
  auto& [known, object] = (*kept)[std::hash<std::string_view>{}(text) % kept->size()];
  if (!object.is_valid() || known != text) {
    object = to_str(text);
    known = text;
  }
  return object;
}

void add_field(const nb::dict& dict, const Value& key, const nb::object& field, Framework tensors) {
  if (PyDict_SetItem(dict.ptr(), key_to_python(key, tensors).ptr(), field.ptr()) != 0) {
    throw nb::python_error();
  }
}

nb::object row_to_python(const StoredRow& row, Framework tensors) {
  const List& names = row.batch->names();
  nb::dict result;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ColumnArray& column = row.batch->column(i);
    const std::optional<std::string_view> text = column.text(row.number);
    add_field(result, names[i], text ? to_str(*text) : to_python(column.at(row.number), tensors),
              tensors);
  }
  row.batch->verify();
  return result;
}

/// A list or a tuple of what `make` gives for each of `items`.
nb::object sequence_to_python(Kind kind, auto& items, const auto& make) {
  nb::object result = checked((kind == Kind::kTuple ? PyTuple_New : PyList_New)(std::ssize(items)));
  PyObject** out = PySequence_Fast_ITEMS(result.ptr());
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items[i].kind() >= Kind::kStr) prefetch(std::span(items).subspan(i + 1));
    out[i] = make(items[i]).release().ptr();
  }
  return result;
}

}  // namespace

Value to_value(nb::handle object) {
  try {
    return convert(object.ptr(), 0);
  } catch (const TooDeep&) {
    return wrap_opaque(object);
  }
}

nb::str to_str(std::string_view text) {
  PyObject* str = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), nullptr);
  if (str == nullptr && PyErr_ExceptionMatches(PyExc_UnicodeDecodeError) != 0) {
    PyErr_Clear();
    const std::u32string points = code_points(text);
    str = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, points.data(), std::ssize(points));
  }
  return nb::borrow<nb::str>(checked(str));
}

nb::str to_message(std::string_view text) {
  const std::string escaped = escape_surrogates(text);
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(escaped.data(), std::ssize(escaped), "backslashreplace")));
}

nb::object to_python(const Value& value, Framework tensors) {
  switch (value.kind()) {
    case Kind::kNone:
      return nb::none();
    case Kind::kBool:
      return nb::bool_(value.as_bool());
    case Kind::kInt:
      return checked(PyLong_FromLongLong(value.as_int()));
    case Kind::kFloat:
      return checked(PyFloat_FromDouble(value.as_float()));
    case Kind::kStr:
      return to_str(value.as_str());
    case Kind::kBytes:
      return nb::bytes(value.as_bytes().data(), value.as_bytes().size());
    case Kind::kTensor:
      return to_array(value.as_tensor(), tensors);
    case Kind::kObject:
      if (const nb::handle object = unwrap_object(*value.as_object())) return nb::borrow(object);
      if (nb::object list = flat_list_to_python(*value.as_object())) return list;
      if (const auto* big = dynamic_cast<const BigInteger*>(value.as_object().get())) {
        return checked(PyLong_FromString(big->digits().c_str(), nullptr, 10));
      }
      if (const auto contents = value.as_object()->unpack()) return to_python(*contents, tensors);
      throw TypeError("a " + value.type_name() + " has no form in Python");
    case Kind::kDict: {
      nb::dict result;
      for (const auto& [key, field] : value.as_dict()) {
        add_field(result, key, to_python(field, tensors), tensors);
      }
      return result;
    }
    default:
      return sequence_to_python(value.kind(), value.as_list(),
                                [&](const Value& item) { return to_python(item, tensors); });
  }
}

nb::object hand_over(Value value, Framework tensors) {
  if (value.is(Kind::kDict)) {
    if (const auto row = StoredRow::of(value)) return row_to_python(*row, tensors);
  }
  if (!value.is_sequence()) return to_python(value, tensors);
  const Kind kind = value.kind();
  List items = std::move(value).take_list();
  // Each item is destroyed while it is still in the cache.
  return sequence_to_python(kind, items,
                            [&](Value& item) { return hand_over(std::move(item), tensors); });
}

}  // namespace feedline::python
