#include "workers/pipe_factory.h"

#include <map>
#include <mutex>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "feedline/core/internal/wire.h"
#include "feedline/reading_service/multi_processing.h"
#include "lines_in.h"

namespace feedline {
namespace {

/// How each pipe that still exists was made.
struct MadePipes {
  struct Entry {
    std::string factory;
    std::string argument;
    PipeFactory::WorkerInit init;
  };

  static MadePipes& get() {
    static auto* const instance = new MadePipes;
    return *instance;
  }

  ForkSafeMutex mutex;  // guards entries
  std::map<std::weak_ptr<const Node>, Entry, std::owner_less<>> entries;
};

auto as_hook(PipeFactory::WorkerInit init) {
  return [init = std::move(init)](std::size_t worker_id, std::size_t /*num_workers*/) {
    if (init) init(worker_id);
  };
}

}  // namespace

PipeFactory::PipeFactory(std::string name, Make make, const WorkerInit& worker_init_fn)
    : name_(std::move(name)), make_(std::move(make)), worker_init_fn_(worker_init_fn) {
  if (name_.empty() || name_.find('\0') != std::string::npos || !make_) {
    throw std::invalid_argument("a PipeFactory needs a name and a function that makes the pipe");
  }
  if (workers::started_for() != name_) return;
  workers::serve({
      .build = [this](std::string_view recipe) { return make_(WireReader(recipe).value()); },
      .init = as_hook(worker_init_fn),
  });
}

Pipe PipeFactory::operator()(const Value& argument) const {
  WireWriter recipe;
  recipe.value(argument);
  Pipe pipe = make_(argument);

  MadePipes& made = MadePipes::get();
  const std::lock_guard lock(made.mutex);
  std::erase_if(made.entries, [](const auto& entry) { return entry.first.expired(); });
  made.entries[pipe.node()] = {name_, std::move(recipe).finish(), worker_init_fn_};
  return pipe;
}

workers::Program workers::program_for(const Pipe& pipe) {
  MadePipes& made = MadePipes::get();
  const std::lock_guard lock(made.mutex);
  const auto found = made.entries.find(pipe.node());
  if (found == made.entries.end()) {
    throw WorkerError(
        "worker processes cannot make this pipe, because it is not what a PipeFactory returned. "
        "Build the whole pipe in one function, put `feedline::PipeFactory factory(\"name\", "
        "function);` at the top of main, and give `factory(argument)` to the loader. Or set "
        "WorkerOptions::fork.");
  }
  // This path stays good even if the program's file is replaced during the run.
  return {{found->second.factory, "/proc/self/exe", lines_in("/proc/self/cmdline", '\0')},
          found->second.argument};
}

workers::Program workers::forked_program_for(const Pipe& pipe) {
  MadePipes& made = MadePipes::get();
  const std::lock_guard lock(made.mutex);
  const auto found = made.entries.find(pipe.node());
  if (found == made.entries.end()) return {.forked = WorkerHooks{}};
  return {.forked = WorkerHooks{.init = as_hook(found->second.init)}};
}

}  // namespace feedline
