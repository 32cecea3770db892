// The columns that `pack` carries beside the tokens.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "feedline/core/value.h"
#include "feedline/pipes/pipe.h"

namespace feedline::engine {

/// The names under which TRL, chat templates and Megatron-LM mark the tokens to learn from.
inline constexpr std::array kLossMasks{"completion_mask", "assistant_masks", "loss_mask"};

/// Throws `std::invalid_argument` or TypeError if `options.columns` cannot be packed.
void check_packed_columns(const PackOptions& options);

/// The type that a column with this padding has in a row.
DType packed_dtype(const Value& padding);

/// The sample's numbers in `column`, a name with its padding, which must be one for each of its
/// `tokens`. With an `eos`, one more follows. That is the padding, except that labels and loss
/// masks treat the `eos` like the token before it. Throws DataError.
Tensor packed_column(const Value& sample, const Dict::Field& column, std::uint64_t tokens,
                     std::optional<std::int64_t> eos);

/// Fills a packed column from element `first` on.
void pad_column(const Tensor& column, std::uint64_t first, const Value& padding);

/// A warning if the sample, which is unpacked, has labels or a loss mask that `options` leave
/// behind. Else nothing.
std::string lost_labels(const Value& sample, const PackOptions& options);

}  // namespace feedline::engine
