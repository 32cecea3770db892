"""A tiny transformer for packed rows."""

import torch
from torch import nn

WIDTH = 64
HEADS = 4
LONGEST = 512  # context
IGNORED = -100


class Transformer(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, WIDTH)
        self.positions = nn.Embedding(LONGEST, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss of each next token. No token sees or predicts one of another segment."""
        tokens, segments = batch["tokens"], batch["segments"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        mask = ~visible.repeat_interleave(HEADS, 0)
        hidden = self.tokens(tokens) + self.positions(batch["positions"])
        for layer in self.layers:
            hidden = layer(hidden, mask)

        continues = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        targets = tokens[:, 1:].where(continues, IGNORED)
        losses = nn.functional.cross_entropy(
            self.head(hidden[:, :-1]).flatten(0, 1),
            targets.flatten(),
            ignore_index=IGNORED,
            reduction="none",
        )
        return losses.view_as(targets)
