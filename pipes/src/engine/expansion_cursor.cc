#include <algorithm>
#include <atomic>
#include <deque>

#include "engine/cursors.h"
#include "engine/expansion.h"
#include "engine/intake.h"
#include "feedline/pipes/internal/input.h"
#include "feedline/pipes/internal/ledger.h"

namespace feedline::engine {
namespace {

/// What a strand may hold before it is read. Later strands can only work while they have room, so
/// this is what lets several large generators run at once.
constexpr std::size_t kStrandBytes = std::size_t{64} << 20U;
constexpr std::uint64_t kFirstStrandItems = 256;
constexpr std::uint64_t kMostTaskItems = 2048;

/// A resume compares at least this many of the items that an input has given, and less than twice.
constexpr std::uint64_t kComparedItems = 256;

std::uint64_t new_ticket() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

/// An item's place: its input, counted within a strand, and its number among that input's items.
struct Place {
  std::uint64_t input = 0;
  std::uint64_t item = 0;
};

/// The result of one task, and where it starts.
struct Part {
  Place start;
  Result result;
  std::size_t bytes = 0;
};

/// A few consecutive inputs, which one task after another turns into parts.
struct Strand {
  bool finished() const { return next.input >= inputs.size(); }

  Mark mark;
  Samples inputs{};
  Hold hold{};
  std::uint64_t ticket = new_ticket();
  Place next{};
  std::optional<Pending<Result>> running{};
  std::deque<Part> parts{};
  std::uint64_t items = 0;
};

class ExpansionCursor final : public Cursor {
 public:
  explicit ExpansionCursor(const Context& context)
      : context_(context), input_(context), window_(window_for(context)), intake_(context_) {}

  ~ExpansionCursor() override {
    cancellation_->cancel();
    for (const Strand& strand : strands_) {
      if (strand.finished()) continue;
      context_.run().executor->submit(task_for({.ticket = strand.ticket}), [](const Result&) {});
    }
  }

  std::optional<Sample> next() override {
    for (;;) {
      while (taken_ < part_.result.samples.size()) {
        for (; left_ == 0; left_ = part_.result.counts[++counted_]) {
          mark_.pass(strands_.front().inputs[place_.input]);
          begin_input(place_.input + 1);
        }
        --left_;
        Sample& sample = part_.result.samples[taken_++];
        if (!note(sample)) continue;
        if (!sample.error) return std::move(sample);
        context_.reject(sample.error, sample.origin);
        count_rest_of_group();
      }
      if (take_part()) continue;
      if (resumed_) refuse_fewer_items(context_.traits().name);
      return std::nullopt;
    }
  }

  Value save() const override {
    if (resumed_) return with_trail({resumed_->expected.end(), mark_.encode()}, resumed_->expected);
    return with_trail({place_.item, mark_.encode()}, items_.since(older_items_));
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    const std::uint64_t given = count_of(fields[0]);
    place_.item = first_item_ = given - std::min(given, trail_in(fields, 2).size());
    items_ = older_items_ = newer_items_ = Trail(first_item_);
    if (first_item_ < given) resumed_ = {trail_in(fields, 2, first_item_), Retrace(first_item_)};
    rereads_input_ = given > 0;
    mark_ = Mark::decode(fields[1]);
    input_.restore(mark_);
  }

 private:
  /// The items that are read again, to see that they are the ones that were given.
  struct Resumed {
    Trail expected;
    Retrace found;
  };

  void begin_input(std::uint64_t input) {
    if (resumed_) refuse_fewer_items(context_.traits().name);
    place_ = {input, 0};
    items_ = older_items_ = newer_items_ = Trail();
  }

  /// Enters the next item. Returns false if an earlier run has given it.
  bool note(Sample& item) {
    item.makeup = {strands_.front().inputs[place_.input].makeup.parts,
                   contents_of(item.value, false)};
    if (const Receipt& group = strands_.front().inputs[place_.input].receipt;
        !group.empty() && !item.error) {
      item.receipt = item_receipt(group, place_.item, place_.item + 1 + left_);
    }
    items_.add(item);
    if (++place_.item % kComparedItems == 0) older_items_ = std::exchange(newer_items_, items_);
    if (!resumed_) return true;
    resumed_->found.add(item);
    if (place_.item < resumed_->expected.end()) return item.error != nullptr;
    const Resumed done = *std::exchange(resumed_, std::nullopt);
    if (item.error && done.found.trail() != done.expected) context_.reject(item.error, item.origin);
    check_reread(context_.run(), context_.stage(), done.found, done.expected);
    return false;
  }

  static bool runs_in_order(const Context& context) {
    return context.run().executor->capacity().serial_interpreter && context.traits().interpreted();
  }

  /// In order, only `map_batches` has a second strand. Its next call, as of a tokenizer with
  /// threads of its own, then runs while this one's items are used. A user's stream is not read
  /// ahead for that, since it may block.
  static std::size_t window_for(const Context& context) {
    if (!runs_in_order(context)) return window_size(context);
    const bool overlaps = takes_groups(context) && !context.plan().any(&Traits::runs_reader);
    return std::min<std::size_t>(window_size(context), overlaps ? 2 : 1);
  }

  static bool takes_groups(const Context& context) {
    const Plan& plan = context.plan();
    return plan[plan[context.stage()].inputs[0]].traits().groups_for_operator();
  }

  /// A failed call of `map_batches` is one error, and costs all the samples that it was given.
  void count_rest_of_group() const {
    if (!takes_groups(context_) || place_.item > 1) return;
    const Value& group = strands_.front().inputs[place_.input].value;
    if (group.is_sequence()) context_.count_dropped(group.as_list().size() - 1);
  }

  bool take_part() {
    const Meter::Scope measured_by_tasks(*context_.run().meter);
    const auto has_items = [](const Strand& strand) {
      return !strand.parts.empty() || (strand.running && strand.running->ready());
    };
    const double fill = static_cast<double>(std::ranges::count_if(strands_, has_items)) /
                        static_cast<double>(std::max<std::size_t>(strands_.size(), 1));
    const std::size_t window = context_.may_read_ahead() ? window_ : 1;
    bool is_new_strand = false;
    for (;;) {
      context_.run().cancellation->check();
      while (!intake_.ended() && strands_.size() < window) {
        if (intake_.slow() && std::ranges::any_of(strands_, has_items)) break;
        if (!strands_.empty() && !context_.run().budget->has_room()) break;
        add_strand();
      }
      if (strands_.empty()) return false;
      for (Strand& strand : strands_) tend(strand);
      Strand& front = strands_.front();
      if (!front.parts.empty()) break;
      if (front.running) {
        collect(front);
      } else {
        strands_.pop_front();
        is_new_strand = true;
      }
    }
    Strand& front = strands_.front();
    part_ = std::move(front.parts.front());
    front.parts.pop_front();
    context_.run().meter->add(part_.result.spans, fill);
    if (part_.result.error) std::rethrow_exception(part_.result.error);
    front.items -= part_.result.samples.size();
    front.hold.remove(part_.bytes);
    part_hold_ = Hold::ahead(context_.run().budget, part_.bytes);
    delivered_ += part_.result.samples.size();
    if (is_new_strand) {
      mark_ = front.mark;
      begin_input(0);
    }
    while (place_.input < part_.start.input) {
      mark_.pass(front.inputs[place_.input]);
      begin_input(place_.input + 1);
    }
    taken_ = counted_ = 0;
    left_ = part_.result.counts.at(0);
    return true;
  }

  void add_strand() {
    Strand strand{.mark = input_.mark(),
                  .hold = Hold::ahead(context_.run().budget),
                  .next = {0, std::exchange(first_item_, 0)}};
    const std::exception_ptr failure = intake_.gather(
        [&] {
          // An earlier run has delivered some of the first input's items.
          const Rereading rereading(context_.run(), std::exchange(rereads_input_, false));
          return input_.next();
        },
        [&](Sample&& sample) { strand.inputs.push_back(std::move(sample)); });
    strand.hold.add(bytes_of(strand.inputs));
    tend(strands_.emplace_back(std::move(strand)));
    if (failure) strands_.emplace_back().parts.push_back({{}, {.error = failure}});
  }

  /// Collects the strand's task if that is done, and starts the next if there is room.
  void tend(Strand& strand) {
    if (strand.running && strand.running->ready()) collect(strand);
    if (strand.running || strand.finished()) return;
    if (&strand != &strands_.front() && !strands_.front().finished() && runs_in_order(context_))
      return;
    const bool eager = context_.run().executor->capacity().parallelism > 0;
    const bool has_room = strand.items < kFirstStrandItems + 2 * delivered_ &&
                          strand.hold.bytes() < kStrandBytes && context_.run().budget->has_room();
    const bool is_needed = strand.parts.empty() && &strand == &strands_.front();
    if (!is_needed && !(eager && has_room)) return;
    Task task = task_for({.ticket = strand.ticket,
                          .first_item = strand.next.item,
                          .limit = std::clamp<std::uint64_t>(delivered_ / 4, 1, kMostTaskItems),
                          .whole_spells = context_.run().version == 1});
    task.samples.assign(strand.inputs.begin() + static_cast<std::ptrdiff_t>(strand.next.input),
                        strand.inputs.end());
    task.cancellation = cancellation_;
    task.allowance = Allowance::of(context_.run().budget, false);
    context_.run().executor->submit(
        std::move(task),
        [result = strand.running.emplace()](Result done) { result.set(std::move(done)); });
  }

  void collect(Strand& strand) {
    Part part{strand.next, strand.running->take(*context_.run().cancellation)};
    strand.running.reset();
    const Result& result = part.result;
    if (result.error) {
      strand.next.input = strand.inputs.size();
    } else {
      const std::uint64_t completed = result.counts.size() - (result.suspended ? 1 : 0);
      intake_.pace.record(completed, {.busy = result.seconds});
      if (completed > 0) strand.next = {strand.next.input + completed, 0};
      if (result.suspended) strand.next.item += result.counts.back();
    }
    part.bytes = bytes_of(part.result.samples);
    strand.items += result.samples.size();
    strand.hold.add(part.bytes);
    strand.parts.push_back(std::move(part));
  }

  Task task_for(Expansion expansion) const {
    Task task = context_.task(context_.plan()[context_.stage()].inputs[0]);
    task.expansion = expansion;
    return task;
  }

  Context context_;
  Input input_;
  std::uint64_t first_item_ = 0;
  bool rereads_input_ = false;
  std::optional<Resumed> resumed_;
  std::size_t window_;
  Intake intake_;
  CancellationPtr cancellation_ = std::make_shared<Cancellation>();
  std::deque<Strand> strands_;
  std::uint64_t delivered_ = 0;

  // The part that is being yielded.
  Part part_;
  Hold part_hold_;
  Mark mark_;  // before the input at place_
  Place place_;
  Trail items_;  // of that input: all so far, and as they were at the last two multiples
  Trail newer_items_;
  Trail older_items_;
  std::size_t taken_ = 0;
  std::size_t counted_ = 0;
  std::uint64_t left_ = 0;
};

}  // namespace

CursorPtr open_expansion(const Context& context) {
  return std::make_unique<ExpansionCursor>(context);
}

}  // namespace feedline::engine
