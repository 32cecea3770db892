#include "loader/streams/lane_exchange.h"

#include <algorithm>
#include <numeric>

#include "feedline/core/errors.h"
#include "feedline/core/internal/wire.h"
#include "feedline/pipes/internal/provenance.h"
#include "workers/messages.h"

namespace feedline::loading {
namespace {

using End = schedule::LaneCount::End;

void write(WireWriter& out, const std::vector<PlacedSample>& samples, const engine::Plan& plan,
           engine::StageId stage) {
  engine::ProvenanceWriter provenance(out);
  for (const auto& [place, sample] : samples) {
    out.number(place).number(sample.occurrence);
    provenance.write(sample.origin, sample.lineage);
    workers::write_value(out, sample, plan, stage);
  }
}

/// Reads what one rank has sent in a round.
struct SampleReader {
  explicit SampleReader(std::string_view message) : in(message) {}
  SampleReader(const SampleReader&) = delete;
  SampleReader& operator=(const SampleReader&) = delete;

  PlacedSample next() {
    PlacedSample placed{.place = in.number(), .sample = {.occurrence = in.number()}};
    placed.sample.set_provenance(provenance.read());
    placed.sample.value = in.value();
    placed.sample.weigh();
    return placed;
  }

  WireReader in;
  engine::ProvenanceReader provenance{in};
};

LaneReport read_report(WireReader& in, const schedule::LaneCount& before, std::uint64_t most,
                       bool splits) {
  const std::uint64_t known = in.number();
  const std::uint64_t end = in.number();
  if (end > static_cast<std::uint64_t>(End::kFailed) || known < before.known ||
      known - before.known > most) {
    throw DistributedError("another rank's report of its lanes is damaged");
  }
  LaneReport report{known, static_cast<End>(end)};
  if (report.end == End::kOpen) report.mark = {in.value(), in.number()};
  report.trail = engine::Trail::decode(in.value());
  report.start = in.value();
  report.sizes.resize(splits ? known - before.known : 0);
  for (std::uint64_t& size : report.sizes) size = std::clamp<std::uint64_t>(in.number(), 1, ~0U);
  if (report.end == End::kFailed) report.failure = in.text();
  report.states = in.value();
  report.gates = in.value();
  report.receipts = in.value().take_list();
  return report;
}

}  // namespace

void PartialStep::sort_by_place() {
  std::vector<std::size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return places[i]; });
  engine::Samples unsorted = std::exchange(samples, {});
  const std::vector<std::uint64_t> their_places = std::exchange(places, {});
  samples.reserve(order.size());
  places.reserve(order.size());
  for (const std::size_t i : order) add({their_places[i], std::move(unsorted[i])});
}

void LaneExchange::post(const std::vector<LaneReport>& reports, std::uint64_t sample_bytes) const {
  WireWriter out;
  out.number(sample_bytes);
  for (const LaneReport& report : reports) {
    out.number(report.known).number(static_cast<std::uint64_t>(report.end));
    if (report.end == End::kOpen) out.value(report.mark.from).number(report.mark.skip);
    out.value(report.trail.encode()).value(report.start);
    for (const std::uint64_t size : report.sizes) out.number(size);
    if (report.end == End::kFailed) out.text(report.failure);
    out.value(report.states).value(report.gates).value(report.receipts);
  }
  peers_.channel->send_to_all({peers_.run, Topic::kReport, round_}, std::move(out).finish());
}

std::uint64_t LaneExchange::collect(LaneProgress& progress, std::uint64_t most) const {
  const std::vector<int>& ranks = peers_.channel->peers();
  const auto messages =
      peers_.channel->receive(ranks, {peers_.run, Topic::kReport, round_}, peers_.waiter());
  std::uint64_t sample_bytes = 0;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    WireReader in(messages[i].value());
    sample_bytes = std::max(sample_bytes, in.number());
    for (auto lane = static_cast<std::size_t>(ranks[i]); lane < progress.size();
         lane += layout_.rule.world) {
      progress.record(lane,
                      read_report(in, progress.counts()[lane], most + progress.unchecked(lane),
                                  !progress.sizes().empty()));
    }
  }
  return sample_bytes;
}

void LaneExchange::dispatch(const std::vector<schedule::Move>& moves, PartialStep& step) {
  for (const schedule::Move& move : moves) {
    if (move.to == layout_.rank) step.awaited.push_back(move);
    if (move.from != layout_.rank) continue;
    std::vector<PlacedSample>& samples = outgoing_[static_cast<int>(move.to)];
    if (move.padding) {
      samples.push_back({step.places.front(), step.samples.front()});
      continue;
    }
    const std::size_t kept = step.samples.size() - move.count;
    for (std::size_t i = kept; i < step.samples.size(); ++i) {
      samples.push_back({step.places[i], std::move(step.samples[i])});
    }
    step.samples.resize(kept);
    step.places.resize(kept);
  }
}

void LaneExchange::finish_round(std::deque<PartialStep>& steps) {
  const Tag tag{peers_.run, Topic::kSamples, round_++};
  // A sample that cannot travel must be found before any is sent.
  std::map<int, std::string> parcels;
  for (const auto& [rank, samples] : std::exchange(outgoing_, {})) {
    WireWriter out;
    write(out, samples, plan_, layout_.spine);
    parcels[rank] = std::move(out).finish();
  }
  for (auto& [rank, parcel] : parcels) peers_.channel->send(rank, tag, std::exchange(parcel, {}));

  std::vector<int> senders;
  for (const PartialStep& step : steps) {
    for (const schedule::Move& move : step.awaited) senders.push_back(static_cast<int>(move.from));
  }
  if (senders.empty()) return;
  std::ranges::sort(senders);
  senders.erase(std::unique(senders.begin(), senders.end()), senders.end());
  const auto messages = peers_.channel->receive(senders, tag, peers_.waiter());
  std::map<std::uint64_t, SampleReader> readers;
  for (std::size_t i = 0; i < senders.size(); ++i) readers.emplace(senders[i], messages[i].value());

  for (PartialStep& step : steps) {
    for (const schedule::Move& move : std::exchange(step.awaited, {})) {
      for (std::uint64_t i = 0; i < move.count; ++i) step.add(readers.at(move.from).next());
      if (move.padding) continue;
      step.facts.valid += move.count;
      step.facts.moved += move.count;
    }
  }
}

}  // namespace feedline::loading
