#pragma once

#include <cstdint>

#include "feedline/pipes/function.h"

namespace feedline::text {

/// A function for `map`, from a collated batch of `pack`'s rows to what Transformers' models take:
/// {"input_ids", "labels", "position_ids", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q",
/// "max_length_k"}. It also takes the list of rows, and so can be given to `collate`.
///
/// The labels are the packed "labels", or else the tokens. They are not shifted. A label is
/// `ignore_index` on padding, at the start of each document, and where it was negative or a packed
/// mask is 0. Other columns pass through.
FunctionPtr causal_lm(std::int64_t ignore_index = -100);

}  // namespace feedline::text
