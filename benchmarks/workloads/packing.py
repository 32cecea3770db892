import itertools
import json
import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached
from workloads import _grain, text

SEQ_LEN = 2048
ROWS = 12
EOS = 50256
#: How many texts the tokenizer gets at once: the default of `datasets`.
TEXTS = 1000
#: Enough to fill the tokenizer's cache of words, and to use up what was tokenized ahead.
WARMUP = 2_000_000


def download_tokenizer(folder: Path) -> None:
    from tokenizers import Tokenizer

    Tokenizer.from_pretrained("openai-community/gpt2").save(str(folder / "tokenizer.json"))


def tokenizer_file() -> Path:
    return cached("gpt2", download_tokenizer) / "tokenizer.json"


def corpus() -> Path:
    tokenizer_file()
    return text.WORKLOAD.data()


@cache
def tokenizer() -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(tokenizer_file()))


def tokenize(texts: list[str]) -> list[list[int]]:
    """What every contender calls. The fast form leaves out the offsets, which nobody needs here."""
    encode = getattr(tokenizer(), "encode_batch_fast", tokenizer().encode_batch)  # Gone in 1.0.
    return [encoding.ids for encoding in encode(texts)]


def one_thread_for_each(workers: int) -> None:
    if workers:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


def feedline(
    root: Path, texts: int = 256, lanes: int = 1, mode: Any = "concat", workers: int = 0
) -> Iterator[int]:
    import feedline as fl

    one_thread_for_each(workers)
    pipe = (
        fl.JsonLines(root, columns=["text"])
        .shuffle(buffer_size=text.BUFFER)
        .cycle()
        .sharding_filter(lanes=lanes)
        .map_batches(tokenize, texts, input_col="text")
        .pack(SEQ_LEN, eos=EOS, mode=mode)
        .batch(ROWS)
        .collate()
    )
    service = fl.MultiProcessingReadingService(workers) if workers else None
    with fl.DataLoader(pipe, reading_service=service, tensors="numpy") as loader:
        for batch in loader:
            yield batch["tokens"].size


def tokenizer_alone(root: Path, texts: int = TEXTS) -> Iterator[int]:
    """The texts are in memory before the rate is measured. Each counts with its end token."""
    files = sorted(root.iterdir())[:4]
    documents = [json.loads(line)["text"] for path in files for line in text.lines_of(path)]
    for first in itertools.cycle(range(0, len(documents), texts)):
        yield sum(len(ids) + 1 for ids in tokenize(documents[first : first + texts]))


def hugging_face(root: Path, workers: int) -> Iterator[int]:
    """Transformers' recipe for causal models, on a stream. The rows are only tokens."""
    from datasets import load_dataset
    from torch.utils.data import DataLoader

    def rows_of(texts: list[str]) -> dict[str, list[list[int]]]:
        tokens = list(itertools.chain.from_iterable([*ids, EOS] for ids in tokenize(texts)))
        starts = range(0, len(tokens) - SEQ_LEN + 1, SEQ_LEN)
        return {"tokens": [tokens[start : start + SEQ_LEN] for start in starts]}

    one_thread_for_each(workers)
    files = [str(path) for path in sorted(root.iterdir())]
    rows = (
        load_dataset("json", data_files=files, split="train", streaming=True)
        .select_columns("text")
        .shuffle(seed=0, buffer_size=text.BUFFER)
        .map(rows_of, input_columns="text", batched=True, batch_size=TEXTS, remove_columns="text")
        .with_format("torch")
    )
    loader = DataLoader(rows, ROWS, num_workers=workers, persistent_workers=workers > 0)
    while True:
        yield from (batch["tokens"].numel() for batch in loader)


def grain_streaming(root: Path, workers: int) -> Iterator[int]:
    import grain
    import numpy as np

    class Tokenize(grain.experimental.FlatMapTransform):  # type: ignore[misc]
        max_fan_out = TEXTS

        def flat_map(self, documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
            texts = [document["text"] for document in documents]
            return [{"tokens": np.array([*ids, EOS])} for ids in tokenize(texts)]

    one_thread_for_each(workers)
    stream = text.grain_stream(root)
    stream = grain.experimental.FlatMapIterDataset(stream.batch(TEXTS, batch_fn=list), Tokenize())
    stream = grain.experimental.ConcatThenSplitIterDataset(
        stream, length_struct={"tokens": SEQ_LEN}
    )
    for batch in _grain.batches_of(stream.batch(ROWS), workers):
        yield batch["tokens"].size


def peer(name: str, run: Any, *imports: str) -> Contender:
    return Contender(name, run, "peers", ("tokenizers", *imports), WARMUP)


OURS = Contender("Feedline", feedline, imports=["feedline", "tokenizers"], warmup=WARMUP)
# It runs in Feedline's environment, so that both have the same build of the tokenizer.
ALONE = Contender(
    "The tokenizer alone", tokenizer_alone, imports=["tokenizers"], warmup=WARMUP, is_limit=True
)

WORKLOAD = Workload(
    "JSON lines in zstd, shuffled, GPT-2's tokenizer, packed into batches of 12 rows of 2,048",
    unit="tokens",
    data=corpus,
    seconds=8,
    contenders=[
        OURS,
        ALONE,
        peer("datasets", partial(hugging_face, workers=CORES), "datasets", "torch"),
        peer("datasets, no workers", partial(hugging_face, workers=0), "datasets", "torch"),
        peer("Grain", partial(grain_streaming, workers=CORES), "grain"),
        peer("Grain, no workers", partial(grain_streaming, workers=0), "grain"),
    ],
    variants=[
        *(OURS.but(texts=count) for count in (64, TEXTS)),
        OURS.but(lanes=12),
        OURS.but(mode="best_fit"),
        OURS.but(workers=CORES),
        ALONE.but(texts=256),
    ],
)
