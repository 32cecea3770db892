"""A real tokenizer under each service, and the pretraining example."""

import itertools
import os
import re
import subprocess
from contextlib import ExitStack

import pytest
import torch
from tokenizers import Tokenizer

import feedline as fl
from support.launchers import python, run
from support.loaders import SERVICES, flat, plain
from support.web_server import free_port

STEP = re.compile(r"step \d+  loss ([\d.]+)  batch (\w+)")


@pytest.fixture
def corpus(example, tmp_path):
    example("language_model/make_corpus").main([str(tmp_path), "--modules=15"])
    return tmp_path


def test_a_tokenizer_gives_the_same_rows_under_every_service_and_loses_no_token(corpus):
    tokenizer = Tokenizer.from_file(str(corpus / "tokenizer.json"))
    documents = fl.JsonLines(corpus / "prose")
    expected = flat([*tokenizer.encode(row["text"]).ids, 0] for row in documents)
    pipe = documents.map_batches(
        lambda texts: [text.ids for text in tokenizer.encode_batch(texts)], 16, "text"
    ).pack(100, eos=0, pad_value=-1)
    for service in SERVICES.values():
        with fl.DataLoader(pipe, reading_service=service()) as loader:
            tokens = flat(plain(row["tokens"]) for row in loader)
        assert tokens == expected + [-1] * (-len(expected) % 100)


def job(size, command):
    """The processes that torchrun would start, so that the test can kill each."""
    shared = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return [(command, {**shared, "RANK": str(rank)}) for rank in range(size)]


def kill_after(step, processes):
    """Kills all ranks once rank 0 has printed that step, and returns all that it printed."""
    with ExitStack() as stack:
        ranks = []
        for command, variables in processes:
            rank = subprocess.Popen(
                command, env=os.environ | variables, stdout=subprocess.PIPE, text=True
            )
            ranks.append(stack.enter_context(rank))
            stack.callback(rank.kill)
        output = "".join(itertools.islice(ranks[0].stdout, step))
        for rank in ranks:
            rank.kill()
        return output + ranks[0].stdout.read()


@pytest.mark.timeout(600)
def test_the_example_is_killed_on_four_ranks_and_resumes_on_three(example, corpus):
    train = example("language_model/train")
    command = python(train.__file__, corpus, "--save-every=10")
    before = STEP.findall(kill_after(14, job(4, command)))
    saved = torch.load(corpus / "checkpoint.pt")["step"]
    statuses, output = run(job(3, [*command, f"--steps={saved + 15}"]), timeout=300)
    after = STEP.findall(output)
    assert statuses == [0, 0, 0]
    assert f"Resumed after step {saved}, on 3 ranks" in output

    options = train.parse_arguments([str(corpus)])
    with train.make_loader(options, train.load_tokenizer(options), 1) as alone:
        batches = [train.checksum(batch["tokens"]) for batch in itertools.islice(alone, saved + 15)]
    assert len(set(batches)) == len(batches)
    assert [batch for _, batch in before] == batches[: len(before)]
    assert [batch for _, batch in after] == batches[saved:]

    losses_before, losses_after = ([float(loss) for loss, _ in part] for part in (before, after))
    assert losses_after[: len(before) - saved] == pytest.approx(losses_before[saved:], abs=0.01)
    assert losses_after[-1] < losses_before[0] - 0.5


@pytest.mark.timeout(600)
def test_the_example_leaves_out_a_bad_document_and_then_changes_course(example, tmp_path):
    example("language_model/make_corpus").main([str(tmp_path), "--modules=15", "--plant"])
    train = example("language_model/train")
    command = python(train.__file__, tmp_path, "--save-every=10")
    statuses, output = run(job(2, [*command, "--steps=40"]), timeout=300)
    assert statuses == [0, 0]
    planted = {"source": "prose", "file": "003.jsonl.zst", "record": 5}
    assert re.findall(r"Back to step \d+, without (.*)", output) == [str(planted)]
    state = torch.load(tmp_path / "checkpoint.pt")["loader"]

    changes = ["--sources", "comments", "prose", "code", "--seq-len=256"]
    statuses, output = run(
        job(3, [*command, *changes, "--change-course", "--steps=46"]), timeout=300
    )
    assert statuses == [0, 0, 0]
    assert "source 'comments' was added; the seq_len of pack was 128 and is 256" in output

    # One process gets the same batches, and the bad document stays out in later passes.
    options = train.parse_arguments([str(tmp_path), *changes])
    with train.make_loader(options, train.load_tokenizer(options), 1) as alone:
        alone.load_state_dict(state, strict=False)
        steps = [(batch["tokens"], alone.origins()) for batch in itertools.islice(alone, 80)]
        assert alone.stats().dropped > 0
    assert [batch for _, batch in STEP.findall(output)] == [train.checksum(x) for x, _ in steps[:6]]
    assert {tokens.shape for tokens, _ in steps} == {(12, 256)}
    records = flat(flat(origins for _, origins in steps))
    assert {record["source"] for record in records} == {"prose", "code", "comments"}
    assert planted not in records
