#include "sources/checked_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "operators/operator.h"

namespace feedline::engine {
namespace {

constexpr std::uint64_t kLongestBurst = 256;
constexpr std::chrono::microseconds kBurstTime{500};

/// Ranks compare the first 1, 2, 4 and so on items, and from this many on each stretch of as many.
constexpr std::uint64_t kStretch = 1024;

}  // namespace

CheckedReader::CheckedReader(const Context& context, StreamSource source, std::uint64_t number)
    : context_(context),
      setting_(context.call_setting()),
      source_(std::move(source)),
      number_(number),
      hold_(Hold::needed(context.run().budget, "Stage " + name(),
                         "Its lanes keep the items that the slowest has not read, so use fewer.")) {
  // A loop cannot reach the objects in workers, so there all objects get the loader's epoch.
  setting_.sets_epoch =
      !context.run().executor->capacity().shares_memory && context.run().version > 1;
}

void CheckedReader::open(const ReaderStart& from, std::span<ReaderStart> starts,
                         std::uint64_t wanted, bool resumes) {
  const bool rereads = from.index == 0 && (context_.run().rereads > 0 || resumes);
  if (source_.touched && source_.touched->exchange(true) && rereads) {
    throw StateError(
        "resuming must replay the pipe's iterator from its start, but it has been "
        "read already. Build the pipe with a fresh one.");
  }
  Likeness likeness = attempt(from, starts, wanted);
  if (likeness == Likeness::kDoubtful && from.index > 0) {
    // Random augmentation would give other items again. A state that leaves something out does not.
    const auto reached = [&] { return stops_.rbegin()->second.value_or(items_).trail(); };
    const Trail once = reached();
    likeness = attempt(from, starts, wanted);
    if (reached() == once) likeness = Likeness::kOtherContents;
  }
  if (likeness > Likeness::kDoubtful && from.index > 0) {
    warn(fmt::format(
        "the state_dict() of {} does not lead back to the items that followed it, as "
        "when it leaves out a shuffle buffer. To lose none, the resume reads its "
        "first {} items again. Shuffle with the pipe's own shuffle() to resume quickly.",
        name(), wanted));
    likeness = attempt({}, starts, wanted);
  }
  if (likeness > Likeness::kDoubtful) refuse();
  if (likeness == Likeness::kDoubtful && !std::exchange(context_.run().doubts_resume, true)) {
    warn(fmt::format(
        "{} yields other values than it did before the state was saved, and no field shows that "
        "they are the same samples. That is harmless if it only augments at random. If its order "
        "differs, this epoch loses some samples and repeats others. Seed it, or augment in a map.",
        name()));
  }
  for (ReaderStart& start : starts) {
    const auto& stop = stops_.at(start.index);
    if (!stop) refuse();
    start.items = stop->trail();
  }
  stops_.clear();
}

Likeness CheckedReader::attempt(const ReaderStart& from, std::span<const ReaderStart> starts,
                                std::uint64_t wanted) {
  release_before(end());
  reader_.reset();
  ended_ = false;
  failure_ = nullptr;
  items_ = Retrace(from.index);
  stretch_ = from.index == 0 ? std::optional(items_) : std::nullopt;
  stops_.clear();
  for (const ReaderStart& start : starts)
    stops_.insert({{start.index, {}}, {start.items.end(), {}}});
  stops_[from.index] = items_;
  {
    const Context::Waiting waiting(context_);
    const Call call(setting_, ~std::uint64_t{0});
    reader_ = source_.make_reader();
    if (from.index > 0) reader_->restore(from.saved);
  }

  // What an attempt that fails has seen is of no use to other ranks.
  auto& digests = context_.run().iterable_digests;
  const std::size_t told = digests ? digests->size() : 0;
  while (end() < stops_.rbegin()->first && read()) release_before(std::min(wanted, end()));
  Likeness worst = Likeness::kSame;
  for (const ReaderStart& start : starts) {
    const auto& [before, after] = std::tie(stops_[start.index], stops_[start.items.end()]);
    if (start.items.size() == 0) continue;
    worst = std::max(worst,
                     after ? after->since(*before).compare(start.items) : Likeness::kOtherSamples);
  }
  if (digests && worst > Likeness::kDoubtful) digests->resize(told);
  return worst;
}

void CheckedReader::refuse() const {
  throw StateError(fmt::format(
      "{} does not yield the items that it did before the state was saved, or it ends before the "
      "position in the state, so going on would lose some and repeat others. Its data has changed, "
      "or it draws a new order each time, as a RandomSampler does. Seed it by the epoch, or let "
      "the pipe's shuffle() decide the order. To give up this epoch, start the next with "
      "set_epoch().",
      name()));
}

/// It reads more items while they come quickly: taking an interpreter's lock for each could cost
/// milliseconds apiece beside a busy trainer.
bool CheckedReader::read() {
  if (failure_) std::rethrow_exception(failure_);
  if (ended_) return false;
  context_.run().cancellation->check();
  const Context::Waiting waiting(context_);
  const std::uint64_t begin = end();
  std::uint64_t last = begin + std::clamp<std::uint64_t>(items().size() / 8, 1, kLongestBurst);
  if (context_.run().threads == 0) {
    // The loop itself waits for these, and may change the source before it asks for more.
    const std::uint64_t batch = context_.run().plan->batch_size();
    last = std::min(last, begin + batch - (begin % batch));
  }
  const std::size_t most_bytes = hold_.bytes() + context_.run().budget->task_bytes() / 4;
  const auto deadline = std::chrono::steady_clock::now() + kBurstTime;
  try {
    const auto turn = context_.take_turn();
    reader_->enter([&] {
      do {
        const Call call(setting_, occurrence_in(context_.lane, end()));
        auto item = reader_->next();
        ended_ = !item;
        if (ended_) return digest(true);
        add(std::move(*item));
      } while (end() < last && hold_.bytes() < most_bytes &&
               std::chrono::steady_clock::now() < deadline);
    });
  } catch (const OverBudget&) {
    throw;
  } catch (...) {
    failure_ = std::current_exception();
  }
  return end() > begin || read();
}

void CheckedReader::add(Value value) {
  // The trail goes by the index alone, so that it is the same for equal items on all ranks.
  const auto share = static_cast<std::uint32_t>(context_.lane.index);
  Sample item{.occurrence = end(), .origin = {context_.stage(), share, end()}};
  item.makeup.contents = contents_of(value, true);
  item.value = std::move(value);
  item.weigh();
  items_.add(item);
  item.occurrence = occurrence_in(context_.lane, item.occurrence);
  if (const auto stop = stops_.find(end()); stop != stops_.end()) stop->second = items_;
  if (end() % kStretch == 0 || (end() < kStretch && std::has_single_bit(end()))) digest(false);
  ++context_.run().records;
  hold_.add(held_.emplace_back(std::move(item)).bytes());
}

void CheckedReader::digest(bool last) {
  auto& digests = context_.run().iterable_digests;
  if (digests && stretch_) {
    digests->push_back({context_.stage(), number_, items_.since(*stretch_), last});
  }
  if (end() % kStretch == 0) stretch_ = items_;
}

void CheckedReader::release_before(std::uint64_t index) {
  for (; !held_.empty() && first() < index; held_.pop_front()) hold_.remove(held_.front().bytes());
}

std::optional<ReaderStart> CheckedReader::save() const {
  if (!reader_ || ended_ || failure_) return std::nullopt;
  auto saved = reader_->save();
  if (!saved) return std::nullopt;
  return ReaderStart{end(), std::move(*saved), items()};
}

}  // namespace feedline::engine
