#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "arrow/column_builder.h"
#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/arrow.h"

namespace feedline::io {
namespace {

/// Owns one of the interface's structs, which is released unless its `release` is null.
template <class T>
struct Owned {
  Owned() = default;
  explicit Owned(T& taken) : held(std::exchange(taken, T{})) {}
  ~Owned() {
    if (held.release != nullptr) held.release(&held);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  T held{};
};

}  // namespace

RecordBatchPtr ArrowImporter::import(const ArrowSchema& schema, ArrowArray& array,
                                     const Foreign& foreign, RecordBatch::Check check) const {
  const auto owner = std::make_shared<Owned<ArrowArray>>(array);
  const ArrowArray& batch = owner->held;
  if (std::string_view(schema.format) != "+s" || batch.n_children != schema.n_children ||
      batch.null_count > 0) {
    throw DataError("a record batch must be a struct of columns, without null rows");
  }
  List names;
  std::vector<ColumnArrayPtr> columns;
  for (std::size_t i = 0; std::cmp_less(i, schema.n_children); ++i) {
    const ArrowSchema& type = *schema.children[i];
    const Value& name = names.emplace_back(Value::interned(field_name(type)));
    ColumnBuilder builder(typed_);
    ColumnArrayPtr column;
    try {
      column = builder.build(type, field_of({batch}, i));
      if (!column && !foreign) {
        throw DataError("holds a union, a list view, runs, or a struct with a name twice. Cast it");
      }
    } catch (const DataError& error) {
      throw DataError(fmt::format("column {} {}", to_string(name), error.problem()));
    }
    if (foreign && (!column || builder.is_foreign())) {
      column = foreign(i, std::move(column));
    } else if (builder.has_gaps() && !warned_.exchange(true)) {
      warn(fmt::format(
          "column {} has nulls, which its type has no number for. They are None, so a batch that "
          "has one holds a list there, not a tensor. Fill them in or filter them out before "
          "batch().",
          to_string(name)));
    }
    columns.push_back(std::move(column));
  }
  return std::make_shared<RecordBatch>(std::move(names), std::move(columns),
                                       static_cast<std::size_t>(batch.length), owner,
                                       std::move(check));
}

std::vector<RecordBatchPtr> ArrowImporter::import(ArrowArrayStream& stream) const {
  if (stream.release == nullptr) throw std::invalid_argument("the Arrow stream has been released");
  Owned<ArrowArrayStream> owner(stream);
  ArrowArrayStream* const source = &owner.held;
  const auto check = [&](int code) {
    if (code == 0) return;
    const char* reason = source->get_last_error(source);
    throw DataError(fmt::format("the Arrow stream failed: {}",
                                reason != nullptr ? reason : std::strerror(code)));
  };
  Owned<ArrowSchema> schema;
  check(source->get_schema(source, &schema.held));
  for (std::vector<RecordBatchPtr> batches;;) {
    ArrowArray array{};
    check(source->get_next(source, &array));
    if (array.release == nullptr) return batches;
    batches.push_back(import(schema.held, array));
  }
}

}  // namespace feedline::io
