"""Rows that were packed before seq_len changed, and are packed again."""

import itertools

import pytest

import feedline as fl
from support.courses import everything, indexed, run, tokens_in, tokens_of
from support.loaders import flat, through_json


def record_of(token):
    return token // 100


@pytest.mark.parametrize("lengths", [(8, 5, 5, 5), (8, 16, 16, 3), (16, 16, 5, 16)], ids=str)
@pytest.mark.parametrize("mode", ["concat", "best_fit"])
def test_records_are_excluded_before_with_and_after_a_change_of_seq_len(mode, lengths):
    state, delivered, excluded = None, [], set()
    for job, seq_len in enumerate(lengths):
        documents = indexed("web").sharding_filter(lanes=2).map(tokens_of)
        rows = documents.pack(seq_len, mode=mode, buffer_size=4, pad_value=-1)
        loader = fl.DataLoader(rows.shuffle(buffer_size=6).batch(2), tensors="numpy")
        if state:
            excluded |= set(added := range(job, 70, 7))
            names = [{"source": None, "file": None, "record": record} for record in added]
            loader.load_state_dict(state, strict=False, exclude=names)
        for batch in itertools.islice(loader, 1 if job < 3 else None):
            for row, origins in zip(batch, loader.origins(), strict=True):
                records = set(map(record_of, tokens_in([row])))
                assert {origin["record"] for origin in origins} == records
                assert len(row["tokens"]) == seq_len
                assert not records & excluded
            delivered += tokens_in(batch)
        state = through_json(loader.state_dict())

    def kept(tokens):
        return sorted(token for token in tokens if record_of(token) not in excluded)

    assert kept(delivered) == kept(everything(["web"]))


@pytest.mark.parametrize(("overlong", "kept"), [("truncate", 5), ("drop", 0)])
def test_overlong_holds_for_documents_that_were_packed_under_a_longer_seq_len(overlong, kept):
    def make(seq_len):
        options = {"mode": "best_fit", "buffer_size": 9, "pad_value": -1, "overlong": overlong}
        return indexed("web").map(tokens_of).pack(seq_len, **options)

    before, state = run(make(16), steps=1)
    begun = set(map(record_of, tokens_in(before)))
    rest = [tokens_of(("web", record)) for record in range(70) if record not in begun]
    expected = flat(tokens if len(tokens) <= 5 else tokens[:kept] for tokens in rest)

    loader = fl.DataLoader(make(5), tensors="numpy")
    loader.load_state_dict(state, strict=False)
    assert sorted(tokens_in(loader)) == expected
    assert loader.stats().dropped == sum(len(tokens) > 5 for tokens in rest)
    first, state = run(make(5), state, 2)
    assert sorted(tokens_in(first + run(make(5), state)[0])) == expected
