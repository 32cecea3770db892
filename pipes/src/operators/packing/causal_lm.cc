#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/text.h"
#include "operators/collating/collation.h"
#include "operators/collating/promotion.h"
#include "operators/integers.h"
#include "operators/packing/packed_columns.h"

namespace feedline::text {
namespace {

using namespace engine;

[[noreturn]] void refuse_batch(const std::string& found) {
  throw TypeError(
      fmt::format("CausalLM takes a batch of packed rows, but got {}. End the pipe with "
                  ".pack(seq_len).batch(rows).collate().map(CausalLM())",
                  found));
}

/// The batch's fields, each of which is taken out as it is used.
class PackedBatch {
 public:
  explicit PackedBatch(Value input) {
    input = unpacked(std::move(input));
    if (input.is_sequence() && !input.as_list().empty()) {
      input = Collation{BufferPool::global()}(std::move(input).take_list());
    }
    if (!input.is(Value::Kind::kDict)) refuse_batch("a " + input.type_name());
    rest = std::move(input).take_dict();
    const Tensor& tokens = field("tokens");
    if (tokens.ndim() == 1) {
      throw TypeError(
          "CausalLM takes a batch of packed rows, but got a single row. For one row on each rank, "
          "write .batch(1, drop_last=True).collate().map(CausalLM())");
    }
    shape = tokens.shape();
    if (shape.size() != 2) refuse_batch("tokens of shape " + to_string(shape));
    if (tokens.size() > std::numeric_limits<std::int32_t>::max()) {
      throw DataError("the batch has more tokens than the int32 of cu_seq_lens can count");
    }
  }

  /// A field with a number for each token.
  const Tensor& field(const char* name) const {
    const Value* value = rest.find(name);
    if (value == nullptr || !value->is(Value::Kind::kTensor)) {
      refuse_batch(fmt::format("a dict without the tensor \"{}\"", name));
    }
    if (!shape.empty() && value->as_tensor().shape() != shape) {
      throw DataError(fmt::format("\"{}\" has the shape {}, but the tokens have {}", name,
                                  to_string(value->as_tensor().shape()), to_string(shape)));
    }
    return value->as_tensor();
  }

  Tensor take_integers(const char* name) {
    Tensor given = field(name).contiguous();
    rest.erase(name);
    if (given.dtype() == DType::kInt64) return given;
    if (!is_whole(given.dtype())) {
      throw DataError(
          fmt::format("\"{}\" must hold integers, not {}", name, name_of(given.dtype())));
    }
    Tensor wide = Tensor::empty(DType::kInt64, shape);
    widen(given, 0, wide.values<std::int64_t>());
    return wide;
  }

  Shape shape;
  Dict rest;
};

class CausalLm final : public Function {
 public:
  explicit CausalLm(std::int64_t ignore_index)
      : Function({.name = "CausalLM", .randomness = Randomness::kNone}), ignored_(ignore_index) {}

  Value apply(Value input, Call& call) const override {
    PackedBatch batch(std::move(input));
    const Tensor tokens = batch.take_integers("tokens");
    const Tensor segments = batch.take_integers("segments");
    batch.rest.erase("positions");
    const Tensor targets = batch.rest.find("labels") ? batch.take_integers("labels") : tokens;
    const Tensor labels = call.output({DType::kInt64, batch.shape}, "labels");
    const Tensor positions = call.output({DType::kInt64, batch.shape}, "position_ids");

    // A row's padding is a sequence of its own, since the sequences must cover the whole batch.
    const auto segment = segments.values<std::int64_t>();
    const auto target = targets.values<std::int64_t>();
    const auto label = labels.values<std::int64_t>();
    const auto position = positions.values<std::int64_t>();
    const auto seq_len = static_cast<std::size_t>(batch.shape[1]);
    std::vector<std::int32_t> bounds;
    std::int64_t longest = 0;
    for (std::size_t row = 0; row < segment.size(); row += seq_len) {
      for (std::size_t i = row; i < row + seq_len; ++i) {
        const bool starts = i == row || segment[i] != segment[i - 1];
        if (starts) bounds.push_back(static_cast<std::int32_t>(i));
        position[i] = starts ? 0 : position[i - 1] + 1;
        longest = std::max(longest, position[i] + 1);
        // The model predicts each label from the token before it.
        label[i] = starts || segment[i] == 0 || target[i] < 0 ? ignored_ : target[i];
      }
    }
    bounds.push_back(static_cast<std::int32_t>(segment.size()));
    for (const char* name : kLossMasks) apply_mask(batch, name, label);

    Dict result{{"input_ids", tokens},
                {"labels", labels},
                {"position_ids", positions},
                {"cu_seq_lens_q", Tensor::of(bounds)},
                {"cu_seq_lens_k", Tensor::of(bounds)},
                {"max_length_q", longest},
                {"max_length_k", longest}};
    // With one of those, a model would attend across documents.
    batch.rest.erase("attention_mask");
    for (auto& [name, value] : batch.rest) {
      if (result.find(name) == nullptr) result.append(name, std::move(value));
    }
    return result;
  }

 private:
  /// A mask of floats stays in the batch, since its weights say more than the labels can.
  void apply_mask(PackedBatch& batch, const char* name, std::span<std::int64_t> labels) const {
    if (batch.rest.find(name) == nullptr) return;
    Tensor mask = batch.field(name).contiguous();
    if (is_whole(mask.dtype())) batch.rest.erase(name);
    if (mask.dtype() > DType::kFloat64) throw DataError(fmt::format("\"{}\" is complex", name));
    if (mask.dtype() != DType::kFloat64) mask = promoted(mask, DType::kFloat64);
    const auto weights = mask.values<double>();
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (weights[i] == 0) labels[i] = ignored_;
    }
  }

  std::int64_t ignored_;
};

}  // namespace

FunctionPtr causal_lm(std::int64_t ignore_index) {
  return std::make_shared<CausalLm>(ignore_index);
}

}  // namespace feedline::text
