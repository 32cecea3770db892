#include <algorithm>

#include "engine/group.h"
#include "operators/block_cursor.h"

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

class TokenCursor final : public BlockCursor {
 public:
  TokenCursor(const Context& context, std::int64_t budget, const MaxTokenOptions& options)
      : BlockCursor(context, static_cast<std::uint64_t>(options.buffer_size)),
        budget_(budget),
        options_(options) {}

 private:
  using Measured = std::vector<std::pair<std::int64_t, Sample>>;

  void arrange(Samples& block, Rng& /*rng*/) override {
    Measured measured = measure(block);
    std::ranges::stable_sort(measured, {}, &Measured::value_type::first);
    block.clear();
    Samples batch;
    std::int64_t tokens = 0;
    for (auto& [length, sample] : measured) {
      const auto padded = length * static_cast<std::int64_t>(batch.size() + 1);
      if ((options_.include_padding ? padded : tokens + length) > budget_) {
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
      const auto number = as_whole_number(*answer);
      if (!number) throw TypeError("len_fn must return an int, not " + answer->type_name());
      const std::int64_t length = *number;
      if (length < options_.min_len || length > *options_.max_len) {
        context().count_dropped(1);
      } else {
        measured.emplace_back(length, std::move(sample));
      }
    }
    return measured;
  }

  std::int64_t budget_;
  MaxTokenOptions options_;
};

}  // namespace

Pipe Pipe::max_token_bucketize(std::int64_t max_token_count, const MaxTokenOptions& options) const {
  at_least(1, max_token_count, "max_token_count");
  at_least(1, options.buffer_size, "buffer_size");
  at_least(0, options.min_len, "min_len");
  MaxTokenOptions full = options;
  if (!full.len_fn) full.len_fn = named("len", length_of);
  full.max_len = options.max_len.value_or(max_token_count);
  at_least(full.min_len, *full.max_len, "max_len");
  at_least(*full.max_len, max_token_count, "max_token_count");
  return make_stream({.name = name_with("max_token_bucketize", options.len_fn),
                      .relation = Relation::kGroups,
                      .signature = fmt::format(
                          "max_token_bucketize({}, {} to {}, {}{})", max_token_count, full.min_len,
                          *full.max_len, full.buffer_size, full.include_padding ? ", padded" : ""),
                      .length = node_->length().blurred(),
                      .kind = kind::VaryingBatch{.for_training = true},
                      .randomness = Randomness::kUser,
                      .user_code = options.len_fn ? UserCode::kFunction : UserCode::kNone},
                     {node_}, [max_token_count, full](const Context& context) {
                       return std::make_unique<TokenCursor>(context, max_token_count, full);
                     });
}

}  // namespace feedline
