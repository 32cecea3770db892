#include "workers/messages.h"

#include <fmt/core.h>

#include <bit>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::workers {
namespace {

template <class T>
T read_as(WireReader& in) {
  return static_cast<T>(in.number());
}

template <class Enum>
Enum read_enum(WireReader& in, Enum last) {
  const std::uint64_t number = in.number();
  if (number > static_cast<std::uint64_t>(last)) {
    throw Error("a message from another process is of an unknown kind");
  }
  return static_cast<Enum>(number);
}

/// Names the last stage up to `stage` that did more than to choose or group samples.
std::string after_stage(const engine::Plan& plan, engine::StageId stage) {
  if (stage >= plan.stages().size()) return {};
  const auto makes_values = [](const engine::Traits& traits) {
    return (traits.is<engine::kind::Map>() && !traits.collates()) ||
           traits.is<engine::kind::Expand>() || traits.runs_reader();
  };
  while (plan[stage].inputs.size() == 1 && !makes_values(plan[stage].traits())) {
    stage = plan[stage].inputs[0];
  }
  return " after stage " + plan[stage].traits().name;
}

void write_samples(WireWriter& out, const engine::Samples& samples, const engine::Plan& plan,
                   engine::StageId stage) {
  out.number(samples.size());
  engine::ProvenanceWriter provenance(out);
  for (const engine::Sample& sample : samples) {
    out.number(sample.occurrence).number(sample.dropped ? 1 : 0);
    provenance.write(sample.origin, sample.lineage);
    write_error(out, sample.error);
    if (sample.good()) write_value(out, sample, plan, stage);
  }
}

engine::Samples read_samples(WireReader& in) {
  engine::Samples samples(in.count());
  engine::ProvenanceReader provenance(in);
  for (engine::Sample& sample : samples) {
    sample.occurrence = in.number();
    sample.dropped = read_as<bool>(in);
    sample.set_provenance(provenance.read());
    sample.error = read_error(in);
    if (sample.good()) sample.value = in.value();
    sample.weigh();
  }
  return samples;
}

}  // namespace

std::string encode(const WorkerSpec& spec) {
  WireWriter out;
  out.text(spec.command.name).text(spec.command.executable);
  out.number(spec.command.arguments.size());
  for (const std::string& argument : spec.command.arguments) out.text(argument);
  out.number(spec.options.skip_errors ? 1 : 0);
  out.number(spec.options.first_release ? 1 : 0);
  out.number(static_cast<std::uint64_t>(spec.options.tensors));
  out.number(spec.options.first_streams.size());
  for (const std::uint32_t stream : spec.options.first_streams) out.number(stream);
  out.text(spec.outline).text(spec.data).text(spec.recipe).text(spec.libraries);
  return std::move(out).finish();
}

WorkerSpec decode_spec(std::string_view message) {
  WireReader in(message);
  WorkerSpec spec;
  spec.command.name = in.text();
  spec.command.executable = in.text();
  spec.command.arguments.resize(in.count());
  for (std::string& argument : spec.command.arguments) argument = in.text();
  spec.options.skip_errors = read_as<bool>(in);
  spec.options.first_release = read_as<bool>(in);
  spec.options.tensors = read_enum(in, Framework::kTorch);
  spec.options.first_streams.resize(in.count());
  for (std::uint32_t& stream : spec.options.first_streams) stream = read_as<std::uint32_t>(in);
  spec.outline = in.text();
  spec.data = in.text();
  spec.recipe = in.text();
  spec.libraries = in.text();
  return spec;
}

std::string encode(const ProcessEvent& event) {
  WireWriter out;
  out.number(static_cast<std::uint64_t>(event.kind));
  write_error(out, event.error);
  out.number(event.id).number(static_cast<unsigned>(event.status));
  return std::move(out).finish();
}

ProcessEvent decode_event(std::string_view message) {
  WireReader in(message);
  return {read_enum(in, ProcessEvent::Kind::kWorkerEnded), read_error(in), in.number(),
          read_as<int>(in)};
}

void write_value(WireWriter& out, const engine::Sample& sample, const engine::Plan& plan,
                 engine::StageId stage) {
  try {
    out.value(sample.value);
  } catch (const std::exception& cause) {
    const std::string origin = plan.describe(sample.origin);
    throw TypeError(fmt::format("{}{}a value cannot travel between processes{}: {}", origin,
                                origin.empty() ? "" : ": ", after_stage(plan, stage),
                                cause.what()));
  }
}

void write_task(WireWriter& out, const engine::Task& task, const engine::Plan& plan) {
  out.number(task.top).number(task.bottom).number(task.key).number(task.epoch);
  out.number(static_cast<unsigned>(task.rank));
  out.number(task.refs.size());
  for (const engine::Ref& ref : task.refs) out.number(ref.index).number(ref.pass);
  out.number(task.steps.size());
  for (const engine::StepSpec& step : task.steps) out.number(step.number).number(step.size);
  out.number(task.expansion ? 1 : 0);
  if (const auto& expansion = task.expansion) {
    out.number(expansion->ticket).number(expansion->first_item).number(expansion->limit);
    out.number(expansion->whole_spells ? 1 : 0);
  }
  out.number(task.omitted.size());
  for (const engine::Origin& origin : task.omitted) engine::ProvenanceWriter(out).write(origin, {});
  out.number(task.allowance.pause_at).number(task.allowance.limit);
  write_samples(out, task.samples, plan, task.bottom);
}

engine::Task read_task(WireReader& in) {
  engine::Task task;
  task.top = read_as<engine::StageId>(in);
  task.bottom = read_as<engine::StageId>(in);
  task.key = in.number();
  task.epoch = in.number();
  task.rank = read_as<int>(in);
  task.refs.resize(in.count());
  for (engine::Ref& ref : task.refs) ref = {in.number(), in.number()};
  task.steps.resize(in.count());
  for (engine::StepSpec& step : task.steps) step = {in.number(), in.number()};
  if (read_as<bool>(in)) {
    task.expansion = engine::Expansion{in.number(), in.number(), in.number(), read_as<bool>(in)};
  }
  task.omitted.resize(in.count());
  for (engine::Origin& origin : task.omitted) origin = engine::ProvenanceReader(in).read().origin;
  task.allowance = {in.number(), in.number()};
  task.samples = read_samples(in);
  return task;
}

void write_result(WireWriter& out, const engine::Result& result, const engine::Plan& plan,
                  engine::StageId stage) {
  write_error(out, result.error);
  out.number(std::bit_cast<std::uint64_t>(result.seconds)).number(result.suspended ? 1 : 0);
  out.number(result.counts.size());
  for (const std::uint64_t count : result.counts) out.number(count);
  out.number(result.spans.size());
  for (const engine::Span& span : result.spans) {
    out.number(span.kind == engine::Span::Kind::kStalled ? 1 : 0)
        .number(span.stage)
        .number(span.samples);
    for (const double seconds : {span.start, span.busy, span.waited}) {
      out.number(std::bit_cast<std::uint64_t>(seconds));
    }
  }
  write_samples(out, result.samples, plan, stage);
  out.number(result.growth).number(result.rest.size());
  for (const engine::Task& rest : result.rest) write_task(out, rest, plan);
}

engine::Result read_result(WireReader& in) {
  engine::Result result;
  result.error = read_error(in);
  result.seconds = std::bit_cast<double>(in.number());
  result.suspended = read_as<bool>(in);
  result.counts.resize(in.count());
  for (std::uint64_t& count : result.counts) count = in.number();
  result.spans.resize(in.count());
  for (engine::Span& span : result.spans) {
    span = {.kind = read_as<bool>(in) ? engine::Span::Kind::kStalled : engine::Span::Kind::kTask,
            .stage = read_as<engine::StageId>(in),
            .thread = 1,
            .samples = in.number()};
    for (double* seconds : {&span.start, &span.busy, &span.waited}) {
      *seconds = std::bit_cast<double>(in.number());
    }
  }
  result.samples = read_samples(in);
  result.growth = in.number();
  for (std::size_t left = in.count(); left > 0; --left) result.rest.push_back(read_task(in));
  return result;
}

}  // namespace feedline::workers
