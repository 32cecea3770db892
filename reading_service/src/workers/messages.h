#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "feedline/core/internal/wire.h"
#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/task.h"
#include "feedline/reading_service/internal/worker_program.h"

/// What a loader, its fork server and its workers tell each other. Readers throw Error for damage.
namespace feedline::workers {

/// All that a new process needs in order to run a loader's tasks.
struct WorkerSpec {
  Command command;
  engine::PlanOptions options;
  /// The outline and the data of the loader's plan, which the worker's plan must match.
  std::string outline;
  std::string data;
  /// Points into the text that the spec was read from.
  std::string_view recipe;
  /// As in `Program`.
  std::string libraries{};
};

std::string encode(const WorkerSpec& spec);
WorkerSpec decode_spec(std::string_view message);

/// The first message of the fork server and of each worker, and all later ones of the fork server.
struct ProcessEvent {
  enum class Kind : std::uint8_t { kReady, kFailed, kWorkerEnded };

  Kind kind = Kind::kReady;
  std::exception_ptr error{};
  /// For `kWorkerEnded`: which, and what `waitpid` said.
  std::size_t id = 0;
  int status = 0;
};

std::string encode(const ProcessEvent& event);
ProcessEvent decode_event(std::string_view message);

/// Throws TypeError, naming the sample and `stage`, which made it, for a value that cannot travel.
void write_value(WireWriter& out, const engine::Sample& sample, const engine::Plan& plan,
                 engine::StageId stage);

/// Leaves out what points into this process.
void write_task(WireWriter& out, const engine::Task& task, const engine::Plan& plan);
engine::Task read_task(WireReader& in);

/// `stage` is the last that the task applied.
void write_result(WireWriter& out, const engine::Result& result, const engine::Plan& plan,
                  engine::StageId stage = engine::kNoStage);
engine::Result read_result(WireReader& in);

/// An error, which may be null, keeps its text and its type. Of a type that is neither the
/// library's nor the standard's, the nearest base that is arrives.
void write_error(WireWriter& out, const std::exception_ptr& error);
std::exception_ptr read_error(WireReader& in);

}  // namespace feedline::workers
