"""Native transforms for language models."""

from __future__ import annotations

from dataclasses import dataclass

from feedline import _arguments as check
from feedline import _native
from feedline.vision._transform import _Transform

__all__ = ["CausalLM"]


@dataclass(frozen=True)
class CausalLM(_Transform):
    """Turns a collated batch of `pack`'s rows into the arguments of a Transformers model.

    `input_ids`, `labels` and `position_ids` keep the shape (rows, seq_len). `cu_seq_lens_q`,
    `cu_seq_lens_k`, `max_length_q` and `max_length_k` tell FlashAttention where the documents lie
    in the flattened batch. A row's padding counts as one more document. Other columns pass through.

    The labels are the packed column `"labels"`, or else the tokens. The model shifts them.

    Args:
        ignore_index: The label of padding, of each document's first token, and of tokens whose
            label is negative or whose packed loss mask is 0.
    """

    ignore_index: int = -100

    def _build(self) -> _native.Function:
        return _native.causal_lm(check.integer("ignore_index", self.ignore_index))
