// groupby and batch_by.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/group.h"
#include "feedline/core/internal/digest.h"
#include "operators/collating/promotion.h"
#include "operators/eras.h"
#include "operators/operator.h"

namespace feedline {
namespace {

using namespace engine;

/// A position names where each waiting group began. With more groups than this it would not stay
/// small, and is the last one that did plus the number of groups yielded since.
constexpr std::size_t kMostListed = 96;

struct KeyHash {
  std::size_t operator()(const Value& key) const { return Digest().add_value(key).value(); }
};

/// Keys that Python finds equal, such as an int and NumPy's, become the same value.
Value plain_key(const Value& key) {
  Value plain = unpacked(key);
  if (plain.is(Value::Kind::kTensor) && plain.as_tensor().ndim() == 0) {
    if (const auto number = as_whole_number(plain)) return *number;
  }
  if (plain.is(Value::Kind::kTuple)) {
    List parts = std::move(plain).take_list();
    for (Value& part : parts) part = plain_key(part);
    return Value::tuple(std::move(parts));
  }
  return plain.is(Value::Kind::kBool) ? Value(plain.as_bool() ? 1 : 0) : plain;
}

/// As `plain_key`, and floats of any type equal each other and the whole numbers. `groupby` keeps
/// them apart, since its released states depend on that.
Value numeric_key(const Value& key) {
  Value plain = plain_key(key);
  if (plain.is(Value::Kind::kTuple)) {
    List parts = std::move(plain).take_list();
    std::ranges::transform(parts, parts.begin(), numeric_key);
    return Value::tuple(std::move(parts));
  }
  if (plain.is(Value::Kind::kTensor) && plain.as_tensor().ndim() == 0) {
    const Tensor& number = plain.as_tensor();
    if (common_dtype(number.dtype(), DType::kFloat64) != DType::kFloat64) return plain;
    const bool is_wide = number.dtype() == DType::kFloat64;
    plain = *(is_wide ? number : promoted(number, DType::kFloat64)).data<double>();
  }
  if (!plain.is(Value::Kind::kFloat)) return plain;
  const double x = plain.as_float();
  return x == std::trunc(x) && std::abs(x) < 0x1p63 ? Value(static_cast<std::int64_t>(x)) : plain;
}

/// How `groupby` and `batch_by` differ.
struct Grouping {
  Value (*plain)(const Value& key);
  bool drop_last;      ///< drops the groups that are waiting at the end
  const char* remedy;  ///< says how to make fewer wait
  /// Set if the size of the groups may change at a resume.
  Eras* eras = nullptr;
};

class GroupCursor final : public Cursor {
 public:
  GroupCursor(const Context& context, FunctionPtr key_of, const GroupByOptions& options,
              const Grouping& grouping)
      : context_(context),
        input_(context),
        key_of_(std::move(key_of)),
        options_(options),
        grouping_(grouping),
        hold_(context.hold(grouping.remedy)) {}

  std::optional<Sample> next() override {
    if (restoring_) rebuild();
    auto result = next_group();
    since_listing_ += result ? 1 : 0;
    if (result) trail_.add(*result);
    return result;
  }

  Value save() const override {
    if (!restoring_ && groups_.size() <= kMostListed) {
      List starts;
      for (const auto& [start, waiting] : groups_) starts.emplace_back(read_ - start);
      const Mark mark = groups_.empty() ? input_.mark() : groups_.begin()->second.places[0].second;
      List listing{read_, std::move(starts), mark.encode()};
      if (grouping_.eras != nullptr) listing.emplace_back(made_);
      listing_ = std::move(listing);
      since_listing_ = 0;
      trail_ = waiting().trail();
    }
    return with_trail({since_listing_, listing_}, trail_);
  }

  void restore(const Value& position) override {
    const List& fields = fields_of(position, 2, 1);
    trail_ = trail_in(fields, 2);
    since_listing_ = count_of(fields[0]);
    listing_ = fields[1];
    input_.restore(Mark::decode(fields_of(listing_, 3, 1)[2]));
    if (listing_.as_list().size() > 3) made_ = count_of(listing_[3]);
    if (grouping_.eras != nullptr) grouping_.eras->forget_before(context_, made_);
    restoring_ = true;
  }

 private:
  struct Group {
    Value key;
    Samples members{};
    /// The position and the mark of each member at which the group may come to start.
    std::vector<std::pair<std::uint64_t, Mark>> places{};
    Makeup makeup{};
  };

  Retrace waiting() const {
    Retrace all;
    for (const auto& [start, group] : groups_)
      all.add({.occurrence = start, .makeup = group.makeup});
    return all;
  }

  std::optional<Sample> next_group() {
    if (grouping_.eras != nullptr) {
      options_.group_size = grouping_.eras->size_at(context_, made_++);
      // Only a change of size leaves a full group waiting.
      if (!groups_.empty() && -by_size_.begin()->first >= *options_.group_size) {
        return take_part(by_size_.begin()->second, *options_.group_size);
      }
    }
    while (const auto start = read_one([](std::uint64_t /*position*/) { return true; })) {
      if (std::cmp_equal(groups_.at(*start).members.size(), options_.group_size.value_or(0))) {
        return take(*start);
      }
      if (std::cmp_less(held_, options_.buffer_size)) continue;
      const auto [negated_size, largest] = *by_size_.begin();
      if (-negated_size >= options_.guaranteed_group_size.value_or(0)) return take(largest);
      if (!options_.drop_remaining) {
        throw DataError(fmt::format(
            "groupby's buffer is full, and its largest group, {}, has {} of the {} samples it "
            "needs. Raise buffer_size, or pass drop_remaining=True.",
            to_string(groups_.at(largest).key), -negated_size, *options_.guaranteed_group_size));
      }
      drop(largest);
    }
    while (grouping_.drop_last && !groups_.empty()) drop(groups_.begin()->first);
    if (groups_.empty()) return std::nullopt;
    return take(groups_.begin()->first);
  }

  /// Reads up to the next sample that joins a group, or `until`, and returns that group's start.
  template <class MayStart>
  std::optional<std::uint64_t> read_one(const MayStart& may_start, std::uint64_t until = ~0ULL) {
    while (read_ < until) {
      const Mark mark = input_.mark(32);
      auto sample = input_.next();
      if (!sample) break;
      const std::uint64_t position = read_++;
      const auto key = context_.apply(*key_of_, *sample);
      if (!key) continue;
      const Value plain = grouping_.plain(*key);
      if (!starts_.contains(plain) && !may_start(position)) continue;
      return join(*key, plain, std::move(*sample), position, mark);
    }
    return std::nullopt;
  }

  /// Returns the start of the sample's group.
  std::uint64_t join(const Value& key, const Value& plain, Sample sample, std::uint64_t position,
                     const Mark& mark) {
    const std::uint64_t start = starts_.try_emplace(plain, position).first->second;
    Group& joined = groups_.try_emplace(start, Group{key}).first->second;
    if (start == position || grouping_.eras != nullptr) joined.places.emplace_back(position, mark);
    add_part(joined.makeup, sample);
    hold_.add(sample.bytes());
    Samples& members = joined.members;
    by_size_.erase({-std::ssize(members), start});
    members.push_back(std::move(sample));
    by_size_.emplace(-std::ssize(members), start);
    ++held_;
    return start;
  }

  Group remove(std::uint64_t start) {
    Group taken = std::move(groups_.extract(start).mapped());
    starts_.erase(grouping_.plain(taken.key));
    by_size_.erase({-std::ssize(taken.members), start});
    held_ -= taken.members.size();
    for (const Sample& member : taken.members) hold_.remove(member.bytes());
    return taken;
  }

  /// Takes the group's first `size` members. The others wait as a group of their own.
  Sample take_part(std::uint64_t start, std::size_t size) {
    Group all = remove(start);
    for (std::size_t i = size; i < all.members.size(); ++i) {
      const auto& [position, mark] = all.places[i];
      join(all.key, grouping_.plain(all.key), std::move(all.members[i]), position, mark);
    }
    return traced_group(std::span(all.members).first(size));
  }

  Sample take(std::uint64_t start) {
    Group taken = remove(start);
    Sample result = group(taken.members);
    result.makeup = taken.makeup;
    if (options_.keep_key) result.value = Value::tuple({taken.key, result.value});
    return result;
  }

  void drop(std::uint64_t start) {
    context_.count_dropped(groups_.at(start).members.size());
    remove(start);
  }

  /// A waiting group holds every sample with its key from its start on.
  void rebuild() {
    const Rereading rereading(context_.run(), true, true);
    const std::uint64_t until = count_of(listing_[0]);
    std::set<std::uint64_t> starts;
    for (const Value& age : listing_[1].as_list()) starts.insert(until - count_of(age));
    read_ = starts.empty() ? until : *starts.begin();
    while (read_one([&](std::uint64_t position) { return starts.contains(position); }, until)) {
    }
    Retrace found = waiting();
    for (std::uint64_t left = since_listing_; left > 0; --left) {
      const auto yielded = next_group();
      if (!yielded) break;
      found.add(*yielded);
    }
    check_reread(context_.run(), context_.stage(), found, trail_);
    trail_ = found.trail();
    restoring_ = false;
  }

  Context context_;
  Input input_;
  FunctionPtr key_of_;
  GroupByOptions options_;
  Grouping grouping_;
  Hold hold_;

  // A group goes by its start: the position of its first sample in the input.
  std::map<std::uint64_t, Group> groups_;
  std::unordered_map<Value, std::uint64_t, KeyHash> starts_;
  std::set<std::pair<std::int64_t, std::uint64_t>> by_size_;  // the largest and oldest first
  std::uint64_t held_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t made_ = 0;

  mutable Value listing_ = List{0, List{}, Mark{}.encode()};
  mutable std::uint64_t since_listing_ = 0;
  mutable Trail trail_;  // of the groups in the listing, and of those yielded since
  bool restoring_ = false;
};

class BatchByNode final : public Node, public Streamed, public Resizable {
 public:
  BatchByNode(const NodePtr& input, const Callable& key_fn, std::uint64_t size, bool drop_last)
      : Node({.name = name_with("batch_by", key_fn),
              .relation = Relation::kGroups,
              .signature = fmt::format("batch_by({}{})", size, drop_last ? ", drop_last" : ""),
              .length = input->length().blurred(),
              .kind =
                  kind::VaryingBatch{.for_training = true,
                                     .only_size = drop_last ? std::optional(size) : std::nullopt},
              .randomness = Randomness::kUser,
              .user_code = UserCode::kFunction},
             {input}),
        Resizable(size, "batch_size of batch_by", false),
        key_of_(key_fn.get()),
        drop_last_(drop_last) {}

  CursorPtr open(const Context& context) const override {
    constexpr const char* kRemedy =
        "An unfinished batch waits for each key. Use fewer keys, a smaller batch_size or fewer "
        "lanes, or decode after it.";
    return std::make_unique<GroupCursor>(
        context, key_of_,
        GroupByOptions{.buffer_size = std::numeric_limits<std::int64_t>::max(),
                       .group_size = static_cast<std::int64_t>(size())},
        Grouping{numeric_key, drop_last_, kRemedy, &Eras::of(context)});
  }

  std::string fixed_signature() const override {
    return drop_last_ ? "batch_by(n, drop_last)" : "batch_by(n)";
  }

  void adjust(const Value& old_settings, SavedLanes& saved) const override {
    if (old_settings == settings()) return;
    Eras::retire(saved, [&](const Dict&) { return old_settings; }, "sizes of batch_by");
  }

  /// No state of version 1 has this stage.
  std::vector<Builder> forerunners(std::string_view /*text*/, bool /*cut_off*/) const override {
    return {};
  }

 private:
  FunctionPtr key_of_;
  bool drop_last_;
};

}  // namespace

Pipe Pipe::groupby(const Callable& group_key_fn, const GroupByOptions& options) const {
  GroupByOptions full = options;
  at_least(1, options.buffer_size, "buffer_size");
  if (options.group_size) {
    full.guaranteed_group_size = options.guaranteed_group_size.value_or(*options.group_size);
    at_least(1, *options.group_size, "group_size");
    at_least(1, *full.guaranteed_group_size, "guaranteed_group_size");
    at_least(*full.guaranteed_group_size, *options.group_size, "group_size");
    at_least(*options.group_size, options.buffer_size, "buffer_size");
  } else if (options.guaranteed_group_size) {
    throw std::invalid_argument("guaranteed_group_size needs a group_size");
  }
  return make_stream(
      {.name = name_with("groupby", group_key_fn),
       .relation = Relation::kGroups,
       .signature = fmt::format("groupby({}, {} to {})", full.buffer_size,
                                full.guaranteed_group_size.value_or(1),
                                full.group_size.value_or(full.buffer_size)),
       .length = node_->length().blurred(),
       .kind = kind::VaryingBatch{},
       .randomness = Randomness::kUser,
       .user_code = UserCode::kFunction},
      {node_}, [key_of = group_key_fn.get(), full](const Context& context) {
        return std::make_unique<GroupCursor>(
            context, key_of, full,
            Grouping{plain_key, false, "Lower its buffer_size, or the number of lanes."});
      });
}

Pipe Pipe::batch_by(const Callable& key_fn, std::int64_t batch_size, bool drop_last) const {
  return make_operator<BatchByNode>({node_}, key_fn, at_least(1, batch_size, "batch_size"),
                                    drop_last);
}

}  // namespace feedline
