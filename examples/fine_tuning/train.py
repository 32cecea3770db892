"""Fine-tunes a Transformers model on packed chats, and learns only the assistant's turns.

The loss is the mean over the labels of all ranks, so any number of ranks that divides --rows takes
the same steps.

python examples/fine_tuning/make_chats.py work/
torchrun --nproc-per-node 2 examples/fine_tuning/train.py work/
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import feedline as fl
from feedline.text import CausalLM

IGNORED = -100


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds chats/ and model/")
    parser.add_argument("--seq-len", type=int, default=128)
    parser.add_argument("--rows", type=int, default=4, help="in a step, over all ranks")
    parser.add_argument("--steps", type=int, default=100)
    return parser.parse_args(argv)


def make_loader(options: argparse.Namespace, ranks: int) -> fl.DataLoader:
    if options.rows % ranks:
        raise SystemExit(f"the number of ranks must divide --rows, which is {options.rows}")
    tokenizer = AutoTokenizer.from_pretrained(options.folder / "model")

    def tokenize(chats: list[Any]) -> list[dict[str, list[int]]]:
        encoded = tokenizer.apply_chat_template(chats, return_assistant_tokens_mask=True)
        return [
            {
                "input_ids": ids,
                "labels": [t if m else IGNORED for t, m in zip(ids, mask, strict=True)],
            }
            for ids, mask in zip(encoded["input_ids"], encoded["assistant_masks"], strict=True)
        ]

    pipe = (
        fl.JsonLines(options.folder / "chats")
        .shuffle()
        .sharding_filter(lanes=options.rows)
        .map_batches(tokenize, 64, input_col="messages")
        .pack(
            options.seq_len,
            input_col="input_ids",
            columns={"labels": IGNORED},
            mode="best_fit",
            overlong="drop",
            buffer_size=16,
        )
        .batch(options.rows // ranks, drop_last=True)
        .collate()
        .map(CausalLM())
    )
    return fl.DataLoader(pipe, seed=7)


def over_all_ranks(number: torch.Tensor) -> torch.Tensor:
    if dist.is_initialized():
        dist.all_reduce(number)
    return number


def train(options: argparse.Namespace) -> None:
    ranks = dist.get_world_size() if dist.is_initialized() else 1
    model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(options.folder / "model").train()
    if ranks > 1:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

    with make_loader(options, ranks) as loader:
        for step, batch in zip(range(1, options.steps + 1), loader, strict=False):
            labels = over_all_ranks((batch["labels"] != IGNORED).sum()).clamp(min=1)
            share = model(**batch, use_cache=False, num_items_in_batch=labels).loss
            optimizer.zero_grad()
            (share * ranks).backward()  # DistributedDataParallel divides by the number of ranks.
            optimizer.step()

            loss = over_all_ranks(share.detach())
            if loader.rank == 0:
                print(f"step {step}  loss {loss:.4f}  labels {labels}", flush=True)


if __name__ == "__main__":
    arguments = parse_arguments()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    train(arguments)
    if dist.is_initialized():
        dist.destroy_process_group()
