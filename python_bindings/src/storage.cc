// Lets the engine use Python's libraries for credentials and file systems.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "bindings.h"
#include "convert.h"
#include "exiting.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/foreign_storage.h"
#include "feedline/io/internal/listing.h"

namespace feedline::python {
namespace {

/// What `feedline._storage.answers.answer` says. The interpreter may exit meanwhile, so that runs
/// where no C++ frame owns a Python object.
Value ask_python(const List& question) {
  if (Py_IsInitialized() == 0) throw io::TransientError("Python is exiting");
  const WithGil gil;
  const nb::object arguments = to_python(Value(question), Framework::kNumpy);
  PyObject* reply = nullptr;
  or_sleep_forever([&] {
    PyObject* module = PyImport_ImportModule("feedline._storage.answers");
    if (module != nullptr) reply = PyObject_CallMethod(module, "answer", "O", arguments.ptr());
    Py_XDECREF(module);
  });
  if (reply == nullptr) throw DataError(nb::python_error().what()).unskippable();
  const Value outcome = to_value(nb::steal(reply));
  const std::string_view verdict = outcome[0].as_str();
  if (verdict == "done") return outcome[1];
  const std::string message(outcome[1].as_str());
  if (verdict == "transient") throw io::TransientError(message);
  if (verdict == "unknown") throw std::invalid_argument(message);
  throw verdict == "bad file" ? DataError(message) : DataError(message).unskippable();
}

Value encoded(const std::string& path) { return Buffer::copy_of(path); }

Value size_for_python(std::uint64_t size) {
  return size == io::FileInfo::kUnknownSize ? Value() : Value(size);
}

std::uint64_t size_from_python(const Value& size) {
  return size.is_none() ? io::FileInfo::kUnknownSize : static_cast<std::uint64_t>(size.as_int());
}

/// From a path, a size, a version and whether it is a folder.
io::FileInfo file_from_python(const Value& entry) {
  return {std::string(entry[0].as_bytes().view()),
          {},
          size_from_python(entry[1]),
          std::string(entry[2].as_str()),
          entry[3].as_bool()};
}

class PythonStorage final : public io::ForeignStorage {
  std::optional<io::Credentials> credentials(const std::string& cloud) const override {
    const Value found = ask_python({cloud});
    if (found.is_none()) return std::nullopt;
    return io::Credentials{std::string(found[0].as_str()), std::string(found[1].as_str()),
                           std::string(found[2].as_str()), found[3].as_float()};
  }

  void check(const std::string& path) const override { ask_python({"check", encoded(path)}); }

  std::optional<io::FileInfo> stat(const std::string& path) const override {
    const Value found = ask_python({"stat", encoded(path)});
    return found.is_none() ? std::nullopt : std::optional(file_from_python(found));
  }

  std::vector<io::FileInfo> list(const std::string& folder, bool recursive) const override {
    const Value found = ask_python({"list", encoded(folder), recursive});
    std::vector<io::FileInfo> entries;
    for (const Value& entry : found.as_list()) entries.push_back(file_from_python(entry));
    return entries;
  }

  Chunk read(const io::FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    const Value chunk = ask_python(
        {"read", encoded(file.path), size_for_python(file.size), file.version, begin, end});
    return {chunk[0].as_bytes(), size_from_python(chunk[1]), std::string(chunk[2].as_str())};
  }
};

/// Calls `build` with a Listing that starts as `saved`, and returns what that has become.
nb::bytes with_listing(const nb::bytes& saved, nb::handle build) {
  io::Listing listing(std::string_view(saved.c_str(), saved.size()));
  build();
  const std::string answers = listing.save();
  return nb::bytes(answers.data(), answers.size());
}

const Binding storage_binding([](nb::module_& module) {
  static const auto* const storage = new PythonStorage;
  io::set_foreign_storage(*storage);
  module.def("with_listing", with_listing);
});

}  // namespace
}  // namespace feedline::python
