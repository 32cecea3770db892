#include <algorithm>
#include <cmath>

#include "engine/group.h"
#include "feedline/pipes/internal/token_budget.h"
#include "operators/block_cursor.h"
#include "operators/collating/promotion.h"

namespace feedline {
namespace {

using namespace engine;

/// What Python's `len` would give.
Value length_of(const Value& sample) {
  using Kind = Value::Kind;
  const Value plain = unpacked(sample);
  if (plain.is_sequence()) return plain.as_list().size();
  if (plain.is(Kind::kDict)) return plain.as_dict().size();
  if (plain.is(Kind::kBytes)) return plain.as_bytes().size();
  if (plain.is(Kind::kTensor) && plain.as_tensor().ndim() > 0) return plain.as_tensor().shape()[0];
  if (plain.is(Kind::kStr)) {
    return std::ranges::count_if(plain.as_str(), [](char byte) { return (byte & 0xc0) != 0x80; });
  }
  throw DataError(fmt::format("a {} has no length; pass len_fn", sample.type_name()));
}

/// The number that `len_fn` gave, which may be a tensor with one element.
double length_in(const Value& answer) {
  if (const auto whole = as_whole_number(answer)) return static_cast<double>(*whole);
  const Value plain = unpacked(answer);
  if (plain.is(Value::Kind::kFloat)) return plain.as_float();
  if (plain.is(Value::Kind::kTensor) && plain.as_tensor().size() == 1) {
    const Tensor& tensor = plain.as_tensor();
    if (tensor.dtype() == DType::kFloat64) return *tensor.data<double>();
    if (common_dtype(tensor.dtype(), DType::kFloat64) == DType::kFloat64)
      return *promoted(tensor, DType::kFloat64).data<double>();
  }
  throw TypeError("len_fn must return a number, not " + answer.type_name());
}

/// A whole amount has no point, however it was given.
std::string text_of(long double amount) {
  if (amount == std::floor(amount) && std::abs(amount) < 0x1p63L)
    return std::to_string(static_cast<std::int64_t>(amount));
  return fmt::format("{}", static_cast<double>(amount));
}

void require_at_least(long double least, long double amount, const char* argument) {
  if (amount >= least) return;
  throw std::invalid_argument(
      fmt::format("{} must be at least {}, got {}", argument, text_of(least), text_of(amount)));
}

class TokenCursor final : public BlockCursor {
 public:
  TokenCursor(const Context& context, const TokenBudget& options)
      : BlockCursor(context, static_cast<std::uint64_t>(options.buffer_size)), options_(options) {}

 private:
  using Measured = std::vector<std::pair<double, Sample>>;

  void arrange(Samples& block, Rng& /*rng*/) override {
    Measured measured = measure(block);
    std::ranges::stable_sort(measured, {}, &Measured::value_type::first);
    block.clear();
    Samples batch;
    double tokens = 0;
    for (auto& [length, sample] : measured) {
      const double padded = length * static_cast<double>(batch.size() + 1);
      if ((options_.include_padding ? padded : tokens + length) > options_.max_token_count) {
        block.push_back(traced_group(batch));
        batch.clear();
        tokens = 0;
      }
      tokens += length;
      batch.push_back(std::move(sample));
    }
    if (!batch.empty()) block.push_back(traced_group(batch));
  }

  Measured measure(Samples& block) const {
    Measured measured;
    for (Sample& sample : block) {
      const auto answer = context().apply(*options_.len_fn.get(), sample);
      if (!answer) continue;
      const double length = length_in(*answer);
      if (std::isnan(length)) throw std::invalid_argument("len_fn must return a number, not NaN");
      if (length < options_.min_len || length > *options_.max_len) {
        context().count_dropped(1);
      } else {
        measured.emplace_back(length, std::move(sample));
      }
    }
    return measured;
  }

  TokenBudget options_;
};

}  // namespace

Pipe engine::bucketize_within(const Pipe& input, const TokenBudget& budget) {
  const long double most = budget.max_token_count;
  if (!(most > 0))
    throw std::invalid_argument("max_token_count must be above 0, got " + text_of(most));
  at_least(1, budget.buffer_size, "buffer_size");
  require_at_least(0, budget.min_len, "min_len");
  TokenBudget full = budget;
  if (!full.len_fn) full.len_fn = named("len", length_of);
  full.max_len = budget.max_len.value_or(most);
  require_at_least(full.min_len, *full.max_len, "max_len");
  require_at_least(*full.max_len, most, "max_token_count");
  return make_stream(
      {.name = name_with("max_token_bucketize", budget.len_fn),
       .relation = Relation::kGroups,
       .signature = fmt::format("max_token_bucketize({}, {} to {}, {}{})", text_of(most),
                                text_of(full.min_len), text_of(*full.max_len), full.buffer_size,
                                full.include_padding ? ", padded" : ""),
       .length = input.node()->length().blurred(),
       .kind = kind::VaryingBatch{.for_training = true},
       .randomness = Randomness::kUser,
       .user_code = budget.len_fn ? UserCode::kFunction : UserCode::kNone},
      {input.node()},
      [full](const Context& context) { return std::make_unique<TokenCursor>(context, full); });
}

Pipe Pipe::max_token_bucketize(long double max_token_count, const MaxTokenOptions& options) const {
  return bucketize_within(
      *this, {max_token_count, options.len_fn, static_cast<long double>(options.min_len),
              options.max_len, options.buffer_size, options.include_padding});
}

}  // namespace feedline
