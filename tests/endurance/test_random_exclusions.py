"""Random pipes, run by jobs that each resume the last on another layout and exclude more records.

Every token says which record it is from, so the model is a count of tokens.
"""

import json
import os
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

import feedline as fl
from support.loaders import Again, flat, on_ranks, plain, through_json

EPOCHS = 2
FIRST, LAST = map(int, os.environ.get("FEEDLINE_EXCLUSION_SEEDS", "0-59").split("-"))
FILES = {"a": [25, 9, 14], "b": [31]}


def document(number):
    return [100 * number + k for k in range(1, 2 + number * 7 % 9)]


def numbers_in(source, file):
    first = 1000 * " abcd".index(source) + 100 * file
    return range(first, first + FILES.get(source, [40])[file])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    for source, sizes in FILES.items():
        for file in range(len(sizes)):
            lines = [json.dumps({"t": document(n)}) for n in numbers_in(source, file)]
            text = "".join(line + "\n" * (1 + (i % 5 == 2)) for i, line in enumerate(lines))
            (folder / f"{source}{file}.jsonl").write_text(text)
    return folder


def open_source(source, folder):
    if source in FILES:
        return fl.JsonLines(f"{folder}/{source}*.jsonl").map(lambda row: row["t"])
    documents = [document(n) for n in numbers_in(source, 0)]
    return fl.IterableWrapper(documents if source == "c" else Again(documents))


def halves(tokens):
    return [half for half in (tokens[:2], tokens[2:]) if half]


def one_by_one(batch):
    yield from batch


STAGES = [
    "shuffle(buffer_size=11)",
    "map(list)",
    "filter(bool)",
    "flatmap(halves)",
    "map_batches(list, 5)",
    "map_batches(one_by_one, 3)",
    "batch(3).unbatch()",
    "cycle(2)",
]
ENDINGS = [
    "batch(B)",
    "batch(B)",
    "bucketbatch(B, batch_num=2, sort_key=sorted)",
    "pack(7).batch(B)",
    "pack(3).shuffle(buffer_size=6).batch(B)",
    "pack(8, mode='best_fit', buffer_size=5).batch(B)",
    "pack(8, mode='best_fit', buffer_size=3).shuffle(buffer_size=4).batch(B)",
    "batch_by(len, 3)",
]


@dataclass
class Case:
    text: str
    names: dict
    """Of each record, by its number."""
    times: int


def draw_case(rng):
    def stages(most):
        return "".join("." + stage for stage in rng.sample(STAGES, rng.randint(0, most)))

    sources = rng.sample("abcd", rng.choice([1, 1, 2, 3]))
    if len(sources) == 1:
        text = f"open_source({sources[0]!r}, folder){stages(1)}"
    else:
        own = rng.choice(STAGES[:-1])
        pipes = ", ".join(f"{s!r}: open_source({s!r}, folder).{own}" for s in sources)
        text = f"fl.mix({{{pipes}}}, {dict.fromkeys(sources, 1)})"
    text += f".sharding_filter(lanes={rng.choice([1, 2, 3, 6])}){stages(3)}.{rng.choice(ENDINGS)}"
    names = {
        number: {
            "source": source if len(sources) > 1 else None,
            "file": f"{source}{file}.jsonl" if source in FILES else None,
            "record": record,
        }
        for source in sources
        for file in range(len(FILES.get(source, [0])))
        for record, number in enumerate(numbers_in(source, file))
    }
    return Case(text, names, 2 ** text.count("cycle"))


@dataclass
class Seen:
    """By one rank. A step is its epoch, the tokens of each sample, and the state after it."""

    steps: list = field(default_factory=list)
    dropped: dict = field(default_factory=dict)


def run(case, folder, layout, state, exclude):
    world, size, threads = layout

    def run_rank(ranks):
        pipe = eval(case.text, globals(), {"folder": folder, "B": size})
        service = fl.SequentialReadingService(ranks, fl.InProcessReadingService(threads))
        seen = Seen()
        with fl.DataLoader(pipe, reading_service=service, tensors="numpy", seed=3) as loader:
            loader.load_state_dict(through_json(state or loader.state_dict()), exclude=exclude)
            for epoch in range(loader.epoch, EPOCHS):
                before = loader.stats().dropped
                for batch in loader:
                    rows = [x["tokens"] if isinstance(x, dict) else x for x in plain(batch)]
                    rows = [[token for token in row if token] for row in rows]
                    for row, origins in zip(rows, loader.origins(), strict=True):
                        expected = [case.names[n] for n in dict.fromkeys(t // 100 for t in row)]
                        assert [
                            x for i, x in enumerate(origins) if x not in origins[:i]
                        ] == expected
                    seen.steps.append((epoch, rows, loader.state_dict()))
                seen.dropped[epoch] = loader.stats().dropped - before
        return seen

    ranks = on_ranks(world, run_rank)
    states = [[state for _, _, state in rank.steps] for rank in ranks]
    assert states == states[:1] * world
    return ranks


def tokens_of(ranks, epoch, steps=None):
    return Counter(
        token
        for rank in ranks
        for at, rows, _ in rank.steps[:steps]
        if at == epoch
        for token in flat(rows)
    )


def check_case(case, folder, rng):
    state, excluded = None, set()
    delivered = [Counter() for _ in range(EPOCHS)]
    for job in range(3):
        layout = rng.randint(1, 3), rng.randint(2, 4), rng.choice([0, 2])
        added = rng.sample(
            sorted(case.names), rng.choice([1, 4, 12]) if job else rng.choice([0, 3])
        )
        excluded |= set(added)
        ranks = run(case, folder, layout, state, [case.names[n] for n in added])
        kept = {t: case.times for n in case.names if n not in excluded for t in document(n)}
        for epoch in range(EPOCHS):
            assert tokens_of(ranks, epoch) == Counter(kept) - delivered[epoch]
        if not delivered[-1] and "cycle" not in case.text:
            assert sum(rank.dropped[EPOCHS - 1] for rank in ranks) == len(excluded)

        if len(ranks[0].steps) < 2:
            return
        taken = rng.randint(1, max(len(ranks[0].steps) // 3, 1))
        state = ranks[0].steps[taken - 1][2]
        again = run(case, folder, layout, state, [])
        for whole, rest in zip(ranks, again, strict=True):
            assert [step[:2] for step in rest.steps] == [step[:2] for step in whole.steps[taken:]]
        for epoch in range(EPOCHS):
            delivered[epoch] += tokens_of(ranks, epoch, taken)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_excluded_records_are_left_out_and_every_other_token_comes_once(folder, seed):
    rng = random.Random(seed)
    case = draw_case(rng)
    print(case.text)
    try:
        check_case(case, folder, rng)
    except (fl.UnevenError, fl.StateError) as error:
        # A resume may leave fewer samples than there are ranks, or start among the last batches.
        if not re.search(
            "cannot give every rank the same|inside a batch that was split", str(error)
        ):
            raise
