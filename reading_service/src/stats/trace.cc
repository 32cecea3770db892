#include "stats/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <system_error>

#include "feedline/core/errors.h"
#include "feedline/core/json.h"
#include "stats/profile.h"

namespace feedline::stats {
namespace {

/// Thread numbers below this are real ones. From here on they are tracks for cursors, whose time is
/// known only as a sum over a stretch.
constexpr std::uint64_t kFirstCursorTrack = 1'000'000;

/// Process numbers of different ranks differ, so that their traces can be joined.
constexpr std::uint64_t kProcessesOfRank = 1000;

[[noreturn]] void cannot_write(const std::string& path) {
  throw Error(
      fmt::format("cannot write the trace {}: {}", path, std::generic_category().message(errno)));
}

double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

}  // namespace

Trace::Trace(std::string path, int rank) : path_(std::move(path)), rank_(rank), file_(path_) {
  if (!(file_ << '[')) cannot_write(path_);
}

void Trace::add(const engine::Plan& plan, const engine::Spans& spans) {
  for (const engine::Span& span : spans) {
    const bool staged = span.stage < plan.stages().size();
    std::string name = staged ? label_of(plan[span.stage]) : "waiting for other ranks";
    if (span.kind == engine::Span::Kind::kStalled) name += ", waiting for storage";
    Track track{span.process, span.thread};
    double start = span.start;
    if (span.thread == 0) {
      track.second = kFirstCursorTrack + (staged ? span.stage + std::uint64_t{1} : 0);
      name_track(track, name + ", summed between tasks");
      // A sum of ticks can outlast its stretch, and Perfetto drops slices that overlap.
      start = std::max(start, tracks_[track]);
      tracks_[track] = start + span.busy + 1e-6;
    } else {
      name_track(track, fmt::format("thread {}", span.thread));
    }
    write_slice(track, name, start, span.busy, "samples", span.samples);
  }
  file_.flush();
}

void Trace::add_step(std::uint64_t number, double got, double asked, double now) {
  constexpr Track kLoop{0, 0};
  name_track(kLoop, "training loop");
  if (got < asked) write_slice(kLoop, "trainer", got, asked - got, "step", number - 1);
  write_slice(kLoop, "waiting for the loader", asked, now - asked, "step", number);
}

void Trace::close() {
  file_ << "\n]\n";
  file_.close();
  if (!file_) cannot_write(path_);
}

void Trace::name_track(Track track, const std::string& name) {
  const auto first = tracks_.lower_bound({track.first, 0});
  if (first == tracks_.end() || first->first.first != track.first) {
    const std::string process = track.first == 0
                                    ? fmt::format("rank {}", rank_)
                                    : fmt::format("rank {}, worker {}", rank_, track.first - 1);
    write({{"name", "process_name"}, {"ph", "M"}, {"args", Dict{{"name", process}}}}, track);
  }
  if (tracks_.emplace(track, 0).second) {
    write({{"name", "thread_name"}, {"ph", "M"}, {"args", Dict{{"name", name}}}}, track);
  }
}

void Trace::write_slice(Track track, const std::string& name, double start, double seconds,
                        const char* key, std::uint64_t count) {
  write({{"name", name},
         {"ph", "X"},
         {"ts", microseconds(start)},
         {"dur", microseconds(seconds)},
         {"args", Dict{{key, count}}}},
        track);
}

void Trace::write(Dict event, Track track) {
  const std::uint64_t process =
      static_cast<std::uint64_t>(rank_ + 1) * kProcessesOfRank + track.first;
  event.append("pid", process);
  // Perfetto takes thread numbers to be unique among all processes.
  event.append("tid", track.first == 0 ? track.second + 1 : 2 * kFirstCursorTrack + track.first);
  file_ << (std::exchange(has_events_, true) ? ",\n" : "\n") << to_json(std::move(event));
}

}  // namespace feedline::stats
