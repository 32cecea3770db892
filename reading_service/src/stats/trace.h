#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <string>
#include <utility>

#include "feedline/pipes/internal/plan.h"
#include "feedline/pipes/internal/span.h"

namespace feedline::stats {

/// A file of events in the Trace Event Format's array form, which may lack its closing bracket, so
/// the trace of a job that was killed opens too. One thread at a time.
class Trace {
 public:
  /// Throws Error.
  Trace(std::string path, int rank);

  void add(const engine::Plan& plan, const engine::Spans& spans);

  /// The consumer asked for step `number` at `asked`, having got the last at `got`, and has it now.
  void add_step(std::uint64_t number, double got, double asked, double now);

  /// Throws Error if anything could not be written.
  void close();

 private:
  /// A process and a thread, as Perfetto groups them.
  using Track = std::pair<std::uint32_t, std::uint64_t>;

  void name_track(Track track, const std::string& name);
  void write_slice(Track track, const std::string& name, double start, double seconds,
                   const char* key, std::uint64_t count);
  void write(Dict event, Track track);

  std::string path_;
  int rank_;
  std::ofstream file_;
  bool has_events_ = false;
  std::map<Track, double> tracks_;  // those named so far, with the end of their last summed slice
};

}  // namespace feedline::stats
