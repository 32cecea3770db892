#include "loader/peers/gather.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/core/internal/wire.h"
#include "feedline/core/object.h"

namespace feedline::loading {
namespace {

using Kind = Value::Kind;
using KnownStructures = Gatherer::KnownStructures;

/// One rank's outputs for one step.
struct Contribution {
  int rank = 0;
  std::uint64_t step = 0;
  /// The size of its batch with padding, and the places of the samples that are not padding.
  std::uint64_t size = 0;
  std::vector<std::uint64_t> places{};
  Value outputs{};
  /// Whether the outputs are known to be a list of columns, even if there is one for each sample.
  bool has_columns = false;
};

bool is_array(const Value& value) {
  return value.is(Kind::kTensor) && value.as_tensor().ndim() > 0;
}
bool nests(const Value& value) {
  return value.is_sequence() || value.is(Kind::kDict) || is_array(value);
}

std::uint64_t length_of(const Value& value) {
  if (is_array(value)) return static_cast<std::uint64_t>(value.as_tensor().shape()[0]);
  return value.is_sequence() ? value.as_list().size() : 1;
}

/// Walks all ranks' outputs at once. `parts` always holds one value for each contribution.
class Combiner {
 public:
  Combiner(const std::vector<Contribution>& contributions, bool batched, KnownStructures& known)
      : contributions_(contributions), batched_(batched), known_(known) {}

  Value combine(List parts, const std::string& path) const {
    const ObjectPtr prototype = parts[0].is(Kind::kObject) ? parts[0].as_object() : nullptr;
    for (Value& part : parts) part = unpacked(part);
    if (std::ranges::all_of(parts, &Value::is_none)) return {};
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].kind() != parts[0].kind()) differ(path, i, "type");
    }
    if (!parts[0].is(Kind::kDict) && !is_structure(parts, path)) return samples(parts, path);
    Value result = parts[0].is(Kind::kDict) ? fields(parts, path) : items(parts, path);
    return prototype ? prototype->repack(std::move(result)) : result;
  }

 private:
  /// A rank may have removed its padding already.
  bool fits(const Value& part, std::size_t i) const {
    const Contribution& from = contributions_[i];
    return !batched_ || length_of(part) == from.size || length_of(part) == from.places.size();
  }

  /// Whether `parts` hold columns, and not one entry for each sample. Tuples of arrays do. Lists do
  /// if their length has ever differed from the batch size, which it may later equal by chance.
  bool is_structure(const List& parts, const std::string& path) const {
    if (!parts[0].is_sequence()) return false;
    const auto holds_arrays = [](const Value& part) {
      return std::ranges::any_of(part.as_list(),
                                 [](const Value& item) { return nests(unpacked(item)); });
    };
    if (!std::ranges::any_of(parts, holds_arrays)) return false;
    if (parts[0].is(Kind::kTuple)) return true;
    const std::pair list(path, parts[0].as_list().size());
    bool has_columns = true;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!fits(parts[i], i)) {
        known_.insert(list);
        return true;
      }
      for (const Value& item : parts[i].as_list()) {
        has_columns &= item.is(Kind::kDict) || fits(unpacked(item), i);
      }
    }
    return has_columns && known_.contains(list);
  }

  Value fields(const List& parts, const std::string& path) const {
    Dict result;
    for (const auto& [key, unused] : parts[0].as_dict()) {
      List column;
      for (const Value& part : parts) {
        const Value* field = part.as_dict().find(key);
        if (field == nullptr || part.as_dict().size() != parts[0].as_dict().size()) {
          differ(path, column.size(), "keys");
        }
        column.push_back(*field);
      }
      result.append(key, combine(std::move(column), fmt::format("{}[{}]", path, to_string(key))));
    }
    return result;
  }

  Value items(const List& parts, const std::string& path) const {
    List result;
    for (std::size_t index = 0; index < length_of(parts[0]); ++index) {
      List column;
      for (const Value& part : parts) {
        if (length_of(part) != length_of(parts[0])) differ(path, column.size(), "length");
        column.push_back(part[index]);
      }
      result.push_back(combine(std::move(column), fmt::format("{}[{}]", path, index)));
    }
    return parts[0].is(Kind::kTuple) ? Value::tuple(std::move(result)) : Value(std::move(result));
  }

  /// Rows of one shape become one tensor again. Anything else is a list.
  Value samples(const List& parts, const std::string& path) const {
    std::vector<std::pair<std::uint64_t, Value>> placed;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Contribution& from = contributions_[i];
      if (!fits(parts[i], i)) {
        throw std::invalid_argument(fmt::format(
            "gather needs one entry for each sample, but on rank {} {} has {} for a step of {}",
            from.rank, path, length_of(parts[i]), from.size));
      }
      const Value part = is_array(parts[i]) ? parts[i].as_tensor().contiguous() : parts[i];
      const std::uint64_t count =
          batched_ ? from.places.size() : from.places.size() * length_of(part);
      for (std::uint64_t row = 0; row < count; ++row) {
        placed.emplace_back(from.places[batched_ ? row : 0],
                            is_array(part) ? part.as_tensor().row(static_cast<std::int64_t>(row))
                            : part.is_sequence() ? part[row]
                                                 : part);
      }
    }
    std::ranges::stable_sort(placed, {}, &std::pair<std::uint64_t, Value>::first);
    List rows;
    for (auto& entry : placed) rows.push_back(std::move(entry.second));
    return parts[0].is(Kind::kTensor) ? stacked(std::move(rows)) : Value(std::move(rows));
  }

  static Value stacked(List rows) {
    const auto is_alike = [&](const Value& row) {
      return row.as_tensor().spec() == rows[0].as_tensor().spec();
    };
    if (rows.empty() || !std::ranges::all_of(rows, is_alike)) return rows;
    const Tensor& first = rows[0].as_tensor();
    Shape shape = first.shape();
    shape.insert(shape.begin(), std::ssize(rows));
    Tensor all = Tensor::empty(first.dtype(), std::move(shape));
    all.set_origin(first.framework());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i].as_tensor().copy_to(all.storage().data() + i * first.nbytes());
    }
    return all;
  }

  [[noreturn]] void differ(const std::string& path, std::size_t i, const char* what) const {
    throw std::invalid_argument(fmt::format("gather: {} differs in {} between rank {} and rank {}",
                                            path, what, contributions_[0].rank,
                                            contributions_[i].rank));
  }

  const std::vector<Contribution>& contributions_;
  bool batched_;
  KnownStructures& known_;
};

/// The types and shapes in a list of tensors. Empty for any other value.
std::vector<TensorSpec> specs_in(const Value& list) {
  if (!list.is(Kind::kList) || !std::ranges::all_of(list.as_list(), is_array)) return {};
  std::vector<TensorSpec> specs;
  for (const Value& item : list.as_list()) specs.push_back(item.as_tensor().spec());
  return specs;
}

std::string encode(const Contribution& own) {
  WireWriter out;
  out.number(own.step).number(own.has_columns ? 1 : 0).number(own.size).number(own.places.size());
  for (const std::uint64_t place : own.places) out.number(place);
  return std::move(out.value(own.outputs)).finish();
}

Contribution decode(int rank, std::string_view message) {
  WireReader in(message);
  Contribution contribution{rank, in.number()};
  contribution.has_columns = in.number() != 0;
  contribution.size = in.number();
  contribution.places.resize(in.count());
  for (std::uint64_t& place : contribution.places) place = in.number();
  contribution.outputs = in.value();
  return contribution;
}

}  // namespace

void Gatherer::note_step(const engine::Plan& plan, const Value& batch, StepFacts&& facts) {
  step_ = std::move(facts);
  batched_ = plan.batch() != engine::kNoStage;
  // Collated tuples are a list, which would be misread if it has as many columns as samples.
  const bool doubtful =
      batch.is(Kind::kList) && (length_of(batch) == step_.size || length_of(batch) == step_.valid);
  columns_.clear();
  if (doubtful && plan.any(&engine::Traits::collates)) columns_ = specs_in(batch);
}

Gatherer Gatherer::next_call() {
  if (!has_step()) throw Error("gather() takes the outputs of a step, and none was delivered yet");
  ++calls_;
  return *this;
}

Value Gatherer::gather(const Value& outputs, const Peers& peers, bool in_epoch) {
  Contribution own{static_cast<int>(layout_.rank), step_.number - layout_.rank, step_.size,
                   step_.places(), outputs};
  own.has_columns = !columns_.empty() && specs_in(outputs) == columns_;
  std::vector<Contribution> all{own};
  if (layout_.rule.world > 1) {
    if (!peers.channel) {
      throw DistributedError("gather() needs ranks that communicate, and these cannot");
    }
    // After the loop every rank has left, and under "allow" some leave before others.
    const bool allows = layout_.rule.uneven == Uneven::kAllow;
    const IfLeft if_left = !in_epoch ? IfLeft::kKeepWaiting
                           : allows  ? IfLeft::kDoWithout
                                     : IfLeft::kFail;
    const Tag tag{peers.run, allows ? Topic::kGatherOfRest : Topic::kGather, calls_};
    const auto messages = peers.channel->all_gather(tag, encode(own), peers.waiter(), if_left);
    all.clear();
    for (int from = 0; from < std::ssize(messages); ++from) {
      if (!messages[from]) continue;
      all.push_back(from == own.rank ? own : decode(from, *messages[from]));
      if (all.back().step == own.step) continue;
      throw DistributedError(
          fmt::format("rank {} called gather() at another step than rank {}", from, own.rank));
    }
  }
  List parts;
  for (const Contribution& contribution : all) {
    parts.push_back(contribution.outputs);
    if (contribution.has_columns) known_.emplace("outputs", length_of(contribution.outputs));
  }
  return Combiner(all, batched_, known_).combine(std::move(parts), "outputs");
}

}  // namespace feedline::loading
