"""Pretrains a tiny language model on mixed, filtered and packed jsonl.zst shards.

Kill it at any time. Started again, on any number of ranks that divides 12, it goes on from its last
checkpoint with the very batches that it would have had. Each step prints a checksum of its batch.
If the loss spikes, it finds the document at fault, and goes back to the checkpoint without it.

python examples/language_model/make_corpus.py corpus/ --plant
torchrun --nproc-per-node 4 examples/language_model/train.py corpus/

Then add a source and double the context:

torchrun --nproc-per-node 3 examples/language_model/train.py corpus/ --steps 400 \\
    --change-course --sources prose code comments --seq-len 256
"""

import argparse
import copy
import math
import os
import zlib
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from model import Transformer
from tokenizers import Tokenizer

import feedline as fl

WEIGHTS = {"prose": 0.7, "code": 0.3, "comments": 0.3}
SPIKE = 1.5  # how far a row's loss must be above the step's median
ROWS = 12  # in a step, over all ranks
LANES = 12


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds the sources, and gets the checkpoint")
    parser.add_argument("--tokenizer", help="a name on the Hugging Face Hub, or a tokenizer.json")
    parser.add_argument("--eos", default="<|endoftext|>", help="the token that ends a document")
    parser.add_argument("--mode", choices=["concat", "best_fit"], default="concat")
    parser.add_argument("--sources", nargs="+", choices=WEIGHTS, default=["prose", "code"])
    parser.add_argument("--seq-len", type=int, choices=[64, 128, 256, 512], default=128)
    parser.add_argument("--change-course", action="store_true", help="accept others than before")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--save-every", type=int, default=20)
    return parser.parse_args(argv)


def load_tokenizer(options: argparse.Namespace) -> Tokenizer:
    name = options.tokenizer or str(options.corpus / "tokenizer.json")
    tokenizer = (Tokenizer.from_file if name.endswith(".json") else Tokenizer.from_pretrained)(name)
    if tokenizer.token_to_id(options.eos) is None:
        raise SystemExit(f"the tokenizer has no token {options.eos}; name its own with --eos")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def make_loader(options: argparse.Namespace, tokenizer: Tokenizer, ranks: int) -> fl.DataLoader:
    if LANES % ranks:
        raise SystemExit(f"the number of ranks must divide {LANES}")

    def tokenize(texts: list[str]) -> list[list[int]]:
        return [text.ids for text in tokenizer.encode_batch(texts, add_special_tokens=False)]

    sources = {
        name: fl.JsonLines(options.corpus / name, columns=["text"])
        .filter(lambda text: len(text) >= 40, input_col="text")
        .shuffle(buffer_size=1000)
        .cycle()
        for name in options.sources
    }
    pipe = (
        fl.mix(sources, {name: WEIGHTS[name] for name in sources})
        .sharding_filter(lanes=LANES)
        .map_batches(tokenize, 32, input_col="text")
        .pack(options.seq_len, mode=options.mode, eos=tokenizer.token_to_id(options.eos))
        .batch(ROWS // ranks)
        .collate()
    )
    return fl.DataLoader(pipe, seed=7)


def checksum(tokens: torch.Tensor) -> str:
    return f"{zlib.crc32(tokens.numpy().tobytes()):08x}"


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def find_culprit(step: dict[str, Any], vocabulary: int) -> dict[str, Any] | None:
    """If the loss of a row has spiked, the record that adds most to it."""
    losses = step["losses"].mean(1)
    row = int(losses.argmax())
    # A blind guess has the loss log(vocabulary).
    if losses[row] < max(losses.median() + SPIKE, math.log(vocabulary)):
        return None
    # A row has one record for each of its segments, which count from 1.
    by_segment = torch.bincount(step["segments"][row, 1:], step["losses"][row])
    return step["origins"][row][int(by_segment.argmax()) - 1]


def train(options: argparse.Namespace) -> None:
    tokenizer = load_tokenizer(options)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(Transformer(tokenizer.get_vocab_size()))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    loader = make_loader(options, tokenizer, dist.get_world_size())
    checkpoint = options.corpus / "checkpoint.pt"

    def snapshot(step: int) -> dict[str, Any]:
        parts = {"model": model, "optimizer": optimizer, "loader": loader}
        return copy.deepcopy({name: x.state_dict() for name, x in parts.items()} | {"step": step})

    def restore(saved: dict[str, Any], **how: Any) -> dict[str, Any]:
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"], **how)
        return snapshot(saved["step"])

    saved = snapshot(0)
    if checkpoint.exists():
        saved = restore(torch.load(checkpoint), strict=not options.change_course)
        say(f"Resumed after step {saved['step']}, on {loader.world_size} ranks")

    with loader:
        step, batches = saved["step"], iter(loader)
        while step < options.steps:
            step, batch = step + 1, next(batches)
            losses = model(batch)
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()

            whole = loader.gather(batch | {"losses": losses.detach(), "origins": loader.origins()})
            say(
                f"step {step}  loss {whole['losses'].mean():.4f}  batch {checksum(whole['tokens'])}"
            )
            if culprit := find_culprit(whole, tokenizer.get_vocab_size()):
                say(f"Back to step {saved['step']}, without {culprit}")
                saved = restore(saved, exclude=[culprit])
                step, batches = saved["step"], iter(loader)
            elif step % options.save_every == 0:
                saved = snapshot(step)
                if loader.rank == 0:
                    # One rank's state serves all. A kill while it is written leaves the last whole.
                    torch.save(saved, checkpoint.with_suffix(".partial"))
                    checkpoint.with_suffix(".partial").replace(checkpoint)
        say(f"Documents that rank 0 drew: {loader.stats().sources}")


if __name__ == "__main__":
    arguments = parse_arguments()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    train(arguments)
    dist.destroy_process_group()
