#include "feedline/pipes/internal/provenance.h"
#include "operators/operator.h"
#include "provenance/value_tracer.h"

namespace feedline {
namespace {

using namespace engine;

/// Works out where the items of a user's reader come from: the samples that it has read since the
/// item before. If it only reorders or leaves out samples, their values tell which each item is.
class ReaderTracer {
 public:
  void note_read(const Sample& sample) {
    if (std::exchange(has_yielded_, false)) read_.clear();
    // A reader that reads more samples than it yields may be holding some back.
    holds_back_ |= !read_.empty();
    if (read_.size() < kMostKept) read_.push_back(sample.provenance());
    if (values_ && values_->size() == kMostKept) values_.reset();
    if (values_ && (holds_back_ || is_first_)) values_->add(sample);
  }

  Provenance trace(const Value& item) {
    if (!std::exchange(has_yielded_, true) && !read_.empty()) {
      last_ = read_.size() == 1 ? ItemProvenance(read_[0], 0)[0]
                                : Provenance{read_.back().origin, {Lineage::Kind::kBlend, read_}};
    }
    if (std::exchange(is_first_, false) && !holds_back_) values_.emplace();
    if (!holds_back_) return last_;
    auto known = values_ ? values_->take(item, true) : std::nullopt;
    if (!known) values_.reset();
    Provenance result = known.value_or(last_);
    result.origin.record |= Origin::kGrouped;
    return result;
  }

 private:
  static constexpr std::size_t kMostKept = std::size_t{1} << 17U;

  std::vector<Provenance> read_;
  Provenance last_;
  std::optional<ValueTracer> values_{std::in_place};
  bool has_yielded_ = false;
  bool is_first_ = true;
  bool holds_back_ = false;
};

/// Runs a user's reader over one lane.
class ComposeCursor final : public Cursor {
 public:
  ComposeCursor(const Context& context, OperatorFactory make_reader)
      : context_(context),
        setting_(context.call_setting()),
        make_reader_(std::move(make_reader)),
        feed_(context) {
    if (context.run().turn != nullptr) feed_.turn = {*context.run().turn, std::defer_lock};
  }

  std::optional<Sample> next() override {
    if (!reader_) start();
    return make_item();
  }

  /// The reader's own position with its input's, or else only how much there is to read again. That
  /// position is some items old, so that a resume can see whether it leads to the same items.
  Value save() const override {
    if (!reader_) return saved_;
    if (ended_) return List{items_.end(), true, Value()};
    if (items_.end() - newer_.items.end() >= kEnoughToCompare) {
      if (const auto own = reader_->save()) {
        older_ = std::exchange(newer_, {List{*own, feed_.input.mark().encode()}, items_});
      }
    }
    return with_trail({items_.end(), false, older_.position}, items_.since(older_.items));
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 3, 1);
    count_of(fields[0]);
    if (!fields[2].is_none()) feed_.input.restore(Mark::decode(fields_of(fields[2], 2)[1]));
    saved_ = position;
  }

 private:
  /// Where a reader can start, and the items before that. None is the beginning.
  struct Start {
    Value position{};
    Trail items{};
  };

  /// Gives up the turn of users' functions while it waits, as those before it need theirs.
  struct Feed final : Generator {
    explicit Feed(const Context& context) : input(context) {}

    std::optional<Value> next() override {
      const bool had_turn = turn.owns_lock();
      if (had_turn) turn.unlock();
      auto sample = input.next();
      if (had_turn) take_turn();
      if (!sample) return std::nullopt;
      tracer.note_read(*sample);
      add_part(makeup, *sample);
      return std::move(sample->value);
    }

    void take_turn() {
      if (turn.try_lock()) return;
      const Meter::Wait waiting;
      turn.lock();
    }

    Input input;
    ReaderTracer tracer;
    Makeup makeup;  // since the last yield
    std::unique_lock<std::timed_mutex> turn;
  };

  void start() {
    const Context::Waiting waiting(context_);
    const Call call(setting_, ~context_.lane.index);
    reader_ = make_reader_(feed_);
    const std::uint64_t made = count_of(saved_[0]);
    ended_ = saved_[1] == Value(true);
    if (!saved_[2].is_none()) reader_->restore(saved_[2][0]);
    const std::uint64_t compared = std::min(made, trail_in(saved_.as_list(), 3).size());
    items_ = Trail(ended_ || !saved_[2].is_none() ? made - compared : 0);
    older_ = newer_ = {saved_[2], items_};

    const Rereading rereading(context_.run());
    Retrace found(items_.end());
    while (items_.end() < made) {
      const auto item = make_item();
      if (!item) throw StateError("compose ends before the position in the state");
      found.add(*item);
    }
    check_reread(context_.run(), context_.stage(), found,
                 trail_in(saved_.as_list(), 3, made - compared));
  }

  std::optional<Sample> make_item() {
    if (ended_) return std::nullopt;
    context_.run().cancellation->check();
    const Context::Waiting waiting(context_);
    Sample item{.occurrence = occurrence_in(context_.lane, items_.end())};
    const Call call(setting_, item.occurrence);
    if (feed_.turn.mutex() != nullptr) feed_.take_turn();
    std::optional<Value> value;
    std::exception_ptr failure;
    try {
      reader_->enter([&] {
        value = reader_->next();
        if (value) item.makeup.contents = contents_of(*value, true);
      });
    } catch (...) {
      failure = std::current_exception();
    }
    if (feed_.turn.owns_lock()) feed_.turn.unlock();
    if (failure) std::rethrow_exception(failure);
    ended_ = !value;
    if (ended_) return std::nullopt;

    item.set_provenance(feed_.tracer.trace(*value));
    item.value = std::move(*value);
    item.makeup.parts = std::exchange(feed_.makeup, {}).parts;
    item.weigh();
    items_.add(item);
    return item;
  }

  Context context_;
  Call::Setting setting_;
  OperatorFactory make_reader_;
  Feed feed_;
  std::unique_ptr<Reader> reader_;
  Value saved_ = List{0, false, Value()};
  Trail items_;
  mutable Start older_;
  mutable Start newer_;
  bool ended_ = false;
};

}  // namespace

Pipe Pipe::compose(OperatorFactory make_reader, std::string name) const {
  if (!make_reader) throw std::invalid_argument("compose needs a function");
  return make_stream({.name = std::move(name),
                      .relation = Relation::kOpaque,
                      .signature = "compose",
                      .length = node_->length().blurred(),
                      .randomness = Randomness::kUser,
                      .user_code = UserCode::kReader},
                     {node_}, [make_reader = std::move(make_reader)](const Context& context) {
                       return std::make_unique<ComposeCursor>(context, make_reader);
                     });
}

}  // namespace feedline
