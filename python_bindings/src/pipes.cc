// The operators, each as a function of its input and its arguments.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"
#include "feedline/io/internal/file.h"
#include "feedline/pipes/internal/draws.h"
#include "feedline/pipes/internal/token_budget.h"
#include "feedline/pipes/sources.h"
#include "feedline/pipes/text.h"
#include "file_arguments.h"

namespace feedline::python {
namespace {

using Integer = std::int64_t;
using MaybeInteger = std::optional<Integer>;

long double amount_of(const Value& number) {
  if (number.is(Value::Kind::kInt)) return static_cast<long double>(number.as_int());
  return number.as_float();
}

nb::object element(const Pipe& pipe, Integer index) {
  const Framework tensors = default_tensors();
  Value value;
  {
    const WithoutGil released;
    value = pipe.at(index, tensors);
  }
  return to_python(value, tensors);
}

/// Inside a pipe's function: what takes the next item of an iterator over `pipe`. Else None.
nb::object inner_next(const Pipe& pipe) {
  if (Call::current() == nullptr) return nb::none();
  return nb::cpp_function([pipe, plan = std::make_shared<engine::Plan>(pipe)](nb::handle iterator) {
    nb::object item;
    engine::FixedRun::run(pipe, *plan, [&] { item = iterator.attr("__next__")(); });
    return item;
  });
}

std::optional<long double> as_pad_value(const Value& number) {
  return number.is_none() ? std::nullopt : std::optional(amount_of(number));
}

Pipe collate(const Pipe& pipe, const Callable& collate_fn, const Value& pad_value) {
  if (pad_value.is(Value::Kind::kDict)) return pipe.collate({collate_fn, {}, pad_value.as_dict()});
  return pipe.collate({collate_fn, as_pad_value(pad_value)});
}

Value find_labels(const Pipe& pipe, const Value& label_col) {
  const Framework tensors = default_tensors();
  const InterruptibleSearch searching;
  return labels_of(pipe, label_col, tensors);
}

Pipe pack(const Pipe& pipe, Integer seq_len, const Value& input_col, bool best_fit,
          MaybeInteger eos, Integer pad_value, Integer buffer_size, const Value& columns,
          int overlong) {
  const PackMode mode = best_fit ? PackMode::kBestFit : PackMode::kConcat;
  return pipe.pack(seq_len, {input_col, mode, eos, pad_value, buffer_size, columns.as_dict(),
                             static_cast<Overlong>(overlong)});
}

Pipe episodes(const Pipe& pipe, Integer ways, Integer shots, Integer queries, Integer count,
              const Value& labels, const Value& label_col, bool drop_small,
              const Value& pad_value) {
  const SmallClasses policy = drop_small ? SmallClasses::kDrop : SmallClasses::kRaise;
  return pipe.episodes(ways, shots, queries, count,
                       {labels, label_col, policy, as_pad_value(pad_value)});
}

std::vector<Pipe> split_classes(const Pipe& pipe, const std::vector<double>& weights,
                                std::uint64_t seed, const Value& labels, const Value& label_col) {
  return pipe.split_classes(weights, seed, {labels, label_col});
}

Pipe select_classes(const Pipe& pipe, const Value& classes, const Value& labels,
                    const Value& label_col) {
  return pipe.select_classes(classes.as_list(), {labels, label_col});
}

void bind_sources(nb::module_& module) {
  module.def("range", nb::overload_cast<Integer, Integer, Integer>(&range));
  module.def("from_values", [](const Value& items) { return from_values(items.as_list()); });
  module.def("sequence", &sequence);
  module.def("inner_next", inner_next);
  module.def("without_secrets", [](const nb::bytes& path) {
    const std::string shown = io::without_secrets({path.c_str(), path.size()});
    return nb::bytes(shown.data(), shown.size());
  });
}

void bind_operators(nb::module_& module) {
  module.def("map", &Pipe::map);
  module.def("filter", &Pipe::filter);
  module.def("flatmap", &Pipe::flatmap);
  module.def("map_batches", &Pipe::map_batches);
  module.def("enumerate", &Pipe::enumerate);
  module.def("shuffle", [](const Pipe& pipe, Integer size) { return pipe.shuffle({size}); });
  module.def("sharding_filter",
             [](const Pipe& pipe, MaybeInteger lanes) { return pipe.sharding_filter({lanes}); });
  module.def("header", &Pipe::header);
  module.def("cycle", &Pipe::cycle);
  module.def("repeat", &Pipe::repeat);
  module.def("sample", [](const Pipe& pipe, MaybeInteger count, const Value& weights,
                          const Value& label_col, bool replacement, const Value& labels) {
    return pipe.sample(count, {weights, label_col, replacement, labels});
  });
  module.def("random_split", &Pipe::random_split);
  module.def("batch", &Pipe::batch);
  module.def("batch_by", &Pipe::batch_by);
  module.def("collate", collate);
  module.def("unbatch", &Pipe::unbatch);
  module.def(
      "groupby", [](const Pipe& pipe, const Callable& key, bool keep_key, Integer buffer_size,
                    MaybeInteger group_size, MaybeInteger guaranteed, bool drop_remaining) {
        return pipe.groupby(key, {keep_key, buffer_size, group_size, guaranteed, drop_remaining});
      });
  module.def("bucketbatch", [](const Pipe& pipe, Integer size, bool drop_last, Integer batch_num,
                               Integer bucket_num, const Callable& sort_key,
                               bool in_batch_shuffle) {
    return pipe.bucketbatch(size, {drop_last, batch_num, bucket_num, sort_key, in_batch_shuffle});
  });
  module.def("max_token_bucketize",
             [](const Pipe& pipe, const Value& tokens, const Callable& len_fn, const Value& min_len,
                const std::optional<Value>& max_len, Integer buffer_size, bool padding) {
               engine::TokenBudget budget{amount_of(tokens), len_fn, amount_of(min_len), {},
                                          buffer_size,       padding};
               if (max_len) budget.max_len = amount_of(*max_len);
               return engine::bucketize_within(pipe, budget);
             });
  module.def("concat", &Pipe::concat);
  module.def("zip", &Pipe::zip);
  module.def("mux", &Pipe::mux);
  module.def("mux_longest", &Pipe::mux_longest);
  module.def("demux", &Pipe::demux);
  module.def("mix", [](const std::vector<Pipe>& pipes, const std::vector<double>& weights,
                       bool stop_first, const std::vector<std::string>& names,
                       const std::vector<std::pair<std::int64_t, std::vector<double>>>& later) {
    std::vector<MixPhase> schedule;
    schedule.reserve(later.size());
    for (const auto& [draws, others] : later) schedule.push_back({draws, others});
    return mix(pipes, weights, stop_first ? MixStop::kFirst : MixStop::kAll, names, schedule);
  });
  module.def("labels_of", find_labels);
  module.def("pack", pack);
  module.def("causal_lm", &text::causal_lm);
  module.def("episodes", episodes);
  module.def("split_classes", split_classes);
  module.def("select_classes", select_classes);
  module.def("in_memory_cache", &Pipe::in_memory_cache);
  module.def("set_length", &Pipe::set_length);
  module.def("prefetch", &Pipe::prefetch);
  module.def("pin_memory", &Pipe::pin_memory);
  module.def("fullsync", &Pipe::fullsync);
  module.def("branch",
             [](const std::vector<Pipe>& pipes, std::size_t index) { return pipes.at(index); });
}

const Binding pipes_classes(
    [](nb::module_& module) {
      nb::class_<Pipe>(module, "Pipe")
          .def("indexed", &Pipe::indexed)
          .def("size", &Pipe::size)
          .def("fork", &Pipe::fork)
          .def("at", element);
    },
    Binding::Phase::kClasses);

const Binding sources_binding(bind_sources);
const Binding operators_binding(bind_operators);

}  // namespace
}  // namespace feedline::python
