// The native sources that read files.

#include "feedline/pipes/file_sources.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/pipes/internal/reads_files.h"
#include "file_arguments.h"

namespace feedline::python {
namespace {

using Count = std::uint64_t;

/// A list of str, or None. They come as a Value, which can hold half a surrogate pair.
std::optional<std::vector<std::string>> names_of(const Value& names) {
  if (names.is_none()) return std::nullopt;
  std::vector<std::string> strings;
  for (const Value& name : names.as_list()) strings.emplace_back(name.as_str());
  return strings;
}

Pipe make_file_lister(const EncodedPaths& root, const EncodedPaths& masks, bool recursive) {
  return file_lister(strings_of(root), {strings_of(masks), recursive});
}

template <auto kOpen>
ImageFolder make_folder(const EncodedPaths& root, Count limit) {
  return kOpen(strings_of(root).at(0), {limit});
}

Pipe make_web_dataset(const EncodedPaths& paths, bool decode, Count limit, const Value& fields) {
  WebDatasetOptions options{decode, limit};
  for (const auto& [name, choices] : fields.as_dict())
    options.fields.emplace_back(name.as_str(), choices.as_str());
  return web_dataset(strings_of(paths), options);
}

Pipe make_text_lines(const EncodedPaths& paths, bool keep_blank_lines, const std::string& encoding,
                     Count limit, bool indexed) {
  return text_lines(strings_of(paths), {keep_blank_lines, encoding, limit, indexed});
}

Pipe make_json_lines(const EncodedPaths& paths, const Value& columns, const std::string& encoding,
                     Count limit, Count max_depth, bool indexed) {
  return json_lines(strings_of(paths), {names_of(columns), encoding, limit, max_depth, indexed});
}

Pipe make_json(const EncodedPaths& paths, const Value& field, const std::string& encoding,
               Count limit, Count max_depth) {
  JsonOptions options{std::nullopt, encoding, limit, max_depth};
  if (!field.is_none()) options.field = field.as_str();
  return json(strings_of(paths), options);
}

Pipe make_csv(const EncodedPaths& paths, std::optional<char> delimiter,
              std::optional<Count> skip_lines, const Value& fieldnames, bool quoting,
              const std::string& encoding, Count limit, const Value& dtypes, bool indexed) {
  CsvOptions options{delimiter, skip_lines, names_of(fieldnames), quoting, encoding, limit};
  options.indexed = indexed;
  for (const auto& [name, type] : dtypes.as_dict()) {
    const std::optional<DType> known = dtype_named(type.as_str());
    if (!known) {
      throw std::invalid_argument("dtypes takes bool, integer and float types, but " +
                                  to_string(name) + " has " + to_string(type) +
                                  ". Leave out the columns that are text");
    }
    options.dtypes.emplace_back(name.as_str(), *known);
  }
  return csv(strings_of(paths), options);
}

Pipe make_tf_record(const EncodedPaths& paths, Count limit) {
  return tf_record(strings_of(paths), {limit});
}

Pipe make_npy(const EncodedPaths& paths, Count limit) { return npy(strings_of(paths), {limit}); }

Pipe make_token_file(const EncodedPaths& paths, const std::string& dtype, std::int64_t seq_len,
                     std::optional<std::int64_t> stride, std::int64_t offset) {
  const std::optional<DType> known = dtype_named(dtype);
  if (!known) throw std::invalid_argument("tokens are integers, not " + dtype);
  return token_file(strings_of(paths), *known, seq_len, {stride, offset});
}

Pipe make_megatron(const EncodedPaths& paths) { return megatron(strings_of(paths)); }

/// Lets a function of a path take `os.PathLike` objects too.
class TakingPathObjects final : public Function, public engine::ReadsFiles {
 public:
  explicit TakingPathObjects(FunctionPtr function)
      : Function(function->traits()), function_(std::move(function)) {}

  Value apply(Value input, Call& call) const override {
    const nb::handle object =
        input.is(Value::Kind::kObject) ? unwrap_object(*input.as_object()) : nb::handle();
    if (object.is_valid()) {
      input = call_python([&] {
        return nb::hasattr(object, "__fspath__") ? to_value(object.attr("__fspath__")()) : input;
      });
    }
    return function_->apply(std::move(input), call);
  }

 private:
  FunctionPtr function_;
};

FunctionPtr make_file_reader(const EncodedPaths& root, Count limit) {
  return std::make_shared<TakingPathObjects>(read_file(strings_of(root).at(0), {limit}));
}

const Binding file_sources_binding([](nb::module_& module) {
  nb::class_<ImageFolder, Pipe>(module, "ImageFolder")
      .def("classes",
           [](const ImageFolder& folder) {
             return Value(List(folder.classes().begin(), folder.classes().end()));
           })
      .def("labels", &ImageFolder::labels);
  module.attr("MAX_RECORD_BYTES") = io::kDefaultMaxRecordBytes;
  module.attr("MAX_JSON_DEPTH") = kDefaultMaxJsonDepth;

  const nb::call_guard<InterruptibleSearch> searching;
  module.def("file_lister", make_file_lister, searching);
  module.def("image_folder", make_folder<image_folder>, searching);
  module.def("audio_folder", make_folder<audio_folder>, searching);
  module.def("video_folder", make_folder<video_folder>, searching);
  module.def("web_dataset", make_web_dataset, searching);
  module.def("text_lines", make_text_lines, searching);
  module.def("json_lines", make_json_lines, searching);
  module.def("json", make_json, searching);
  module.def("csv", make_csv, searching);
  module.def("tf_record", make_tf_record, searching);
  module.def("npy", make_npy, searching);
  module.def("token_file", make_token_file, searching);
  module.def("megatron", make_megatron, searching);
  module.def("file_reader", make_file_reader, searching);
  module.def("call_directly", call_directly, searching);
});

}  // namespace
}  // namespace feedline::python
