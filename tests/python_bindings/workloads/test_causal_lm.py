"""`CausalLM`, against Transformers' models, and the fine-tuning example."""

import pickle
import re
import warnings

import numpy as np
import pytest
import torch
import transformers

import feedline as fl
from feedline.text import CausalLM
from support.launchers import python, run, torchrun
from support.loaders import SERVICES, on_ranks, plain

SAMPLES = [
    {"ids": [11, 12, 13], "labels": [-100, -100, 13], "completion_mask": [0, 0, 1]},
    {"ids": [21, 22], "labels": [21, 22], "completion_mask": [1, 1]},
    {"ids": [31, 32, 33], "labels": [-100, 32, 33], "completion_mask": [0, 1, 1]},
]


def rows_of(samples, seq_len, **columns):
    return fl.IterableWrapper(samples).pack(
        seq_len, input_col="ids", mode="best_fit", columns=columns
    )


@pytest.mark.parametrize("columns", [{"labels": -100}, {"completion_mask": 0}])
def test_no_label_crosses_a_document_or_counts_padding(columns):
    (batch,) = rows_of(SAMPLES, 5, **columns).batch(2).collate().map(CausalLM(-1))
    assert plain(batch) == {
        "input_ids": [[11, 12, 13, 21, 22], [31, 32, 33, 0, 0]],
        "labels": [[-1, -1, 13, -1, 22], [-1, 32, 33, -1, -1]],
        "position_ids": [[0, 1, 2, 0, 1], [0, 1, 2, 0, 1]],
        "cu_seq_lens_q": [0, 3, 5, 8, 10],
        "cu_seq_lens_k": [0, 3, 5, 8, 10],
        "max_length_q": 3,
        "max_length_k": 3,
    }
    assert (batch["cu_seq_lens_q"].dtype, type(batch["max_length_q"])) == (torch.int32, int)


def test_tokens_are_their_own_labels_and_rows_end_documents():
    (batch,) = fl.IterableWrapper([[1, 2, 3, 4, 5]]).pack(3).batch(2).collate(CausalLM())
    assert plain(batch["labels"]) == [[-100, 2, 3], [-100, 5, -100]]
    assert plain(batch["cu_seq_lens_q"]) == [0, 3, 5, 6]


def test_other_columns_pass_through():
    samples = [{"ids": [1, 2, 3], "loss_mask": [1, 0, 0.5], "kind": [7, 7, 8]}]
    (batch,) = rows_of(samples, 3, loss_mask=0.0, kind=0).batch(1).collate().map(CausalLM())
    found = [plain(batch[name][0]) for name in ("labels", "loss_mask", "kind")]
    assert found == [[-100, -100, 3], [1, 0, 0.5], [7, 7, 8]]


def test_it_is_native_pickles_and_can_be_called():
    batches = rows_of(SAMPLES, 5, labels=-100).batch(2).collate()
    (batch,) = batches
    before = plain(batch)
    expected = plain(pickle.loads(pickle.dumps(CausalLM(-5)))(batch))
    assert plain(batch) == before
    assert expected["labels"][0][0] == -5
    result = CausalLM(-5)({name: field.numpy().astype("int16") for name, field in batch.items()})
    assert (plain(result), type(result["labels"])) == (expected, np.ndarray)
    assert CausalLM()._function is not None
    with fl.DataLoader(batches.map(CausalLM(-5)), reading_service=SERVICES["workers"]()) as loader:
        assert plain(list(loader)) == [expected]


@pytest.mark.parametrize(
    ("pipe", "message"),
    [
        (rows_of(SAMPLES, 5, labels=0), r"single row.*\.batch\(1, drop_last=True\)\.collate\(\)"),
        (fl.Range(2).batch(2).collate(), r"got a .*\.pack\(seq_len\)"),
        (fl.IterableWrapper([{"input_ids": np.ones((1, 2))}]), 'without the tensor "tokens"'),
    ],
)
def test_what_is_no_batch_of_rows_is_named(pipe, message):
    with pytest.raises(TypeError, match=message):
        list(pipe.map(CausalLM()))


def test_one_row_on_each_rank_is_an_error_that_shows_the_fix():
    rows = fl.IterableWrapper([[n, n] for n in range(5)]).sharding_filter().pack(2)

    def rank(service, pipe):
        with fl.DataLoader(pipe, reading_service=service) as loader:
            return len(list(iter(loader))), loader.stats().dropped

    pipe = rows.batch(1).collate().map(CausalLM())
    with pytest.raises(fl.UnevenError, match=r"write \.batch\(1, drop_last=True\)"):
        on_ranks(2, lambda service: rank(service, pipe))
    fixed = rows.batch(1, drop_last=True).collate().map(CausalLM())
    steps, dropped = zip(*on_ranks(2, lambda service: rank(service, fixed)), strict=True)
    assert (steps, sum(dropped)) == ((2, 2), 1)


def tiny(family, attention):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=50, intermediate_size=16, initializer_range=0.5, **sizes
    )
    config.bos_token_id = config.eos_token_id = 0
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention
    ).eval()


def random_chats():
    random = np.random.default_rng(0)
    documents = [random.integers(1, 50, size) for size in random.integers(2, 15, 11)]
    return [
        {"ids": d, "labels": np.where(np.arange(len(d)) < len(d) // 3, -100, d)} for d in documents
    ]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
@torch.no_grad()
def test_packed_rows_have_the_loss_of_their_documents(family, attention):
    model, samples = tiny(family, attention), random_chats()

    def summed(**batch):
        return model(**batch, use_cache=False, num_items_in_batch=1).loss

    alone = sum(
        summed(input_ids=torch.tensor(s["ids"])[None], labels=torch.tensor(s["labels"])[None])
        for s in samples
    )
    loader = fl.DataLoader(rows_of(samples, 24, labels=-100).batch(3).collate().map(CausalLM()))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        torch.testing.assert_close(sum(summed(**batch) for batch in loader), alone)


def test_a_model_whose_cache_joins_the_documents_is_one_warning():
    model = tiny("llama", "sdpa")
    pipe = rows_of(random_chats(), 24, labels=-100).batch(2).collate().map(CausalLM())
    with pytest.warns(UserWarning, match="attends across.*use_cache=False") as caught:
        losses = [(model(**b).loss, model(**b, use_cache=False).loss) for b in fl.DataLoader(pipe)]
    assert len(caught) == 1
    assert not torch.isclose(*losses[0])
    assert not model.base_model._forward_hooks


def test_trainer_takes_one_row_in_each_step(tmp_path):
    from feedline.integrations.transformers import Trainer

    model = tiny("llama", "sdpa")
    rows = rows_of(random_chats(), 24, labels=-100)
    pipe = rows.batch(1, drop_last=True).collate().map(CausalLM())
    expected = model(**next(iter(pipe)), use_cache=False).loss.item()
    arguments = transformers.TrainingArguments(str(tmp_path), use_cpu=True, max_steps=1)
    trainer = Trainer(model, arguments, train_dataset=fl.DataLoader(pipe))
    assert trainer.train().training_loss == pytest.approx(expected)


def test_trainer_resumes_with_another_seq_len_if_the_loader_allows_it(tmp_path):
    from feedline.integrations.transformers import Trainer

    def train(seq_len, max_steps, resume=None, strict=True):
        documents = fl.Range(16).map(lambda x: [3 * x + 1, 3 * x + 2, 3 * x + 3])
        loader = fl.DataLoader(documents.pack(seq_len).batch(1).collate().map(CausalLM()))
        loader.strict_loading = strict
        model, rows = tiny("llama", "sdpa"), []
        model.register_forward_pre_hook(
            lambda _model, _args, batch: rows.extend(batch["input_ids"].tolist()), with_kwargs=True
        )
        arguments = transformers.TrainingArguments(
            str(tmp_path), use_cpu=True, max_steps=max_steps, save_steps=2
        )
        Trainer(model, arguments, train_dataset=loader).train(resume)
        return rows

    assert train(4, 2) == [[1, 2, 3, 4], [5, 6, 7, 8]]
    with pytest.raises(fl.StateError, match="strict_loading = False"):
        train(8, 4, True)
    assert train(8, 4, True, strict=False) == [list(range(9, 17)), list(range(17, 25))]


@pytest.mark.timeout(600)
def test_the_example_learns_the_same_on_one_rank_and_on_two(example, tmp_path, capsys):
    script = example("fine_tuning/train")
    example("fine_tuning/make_chats").main([str(tmp_path)])
    options = [str(tmp_path), "--steps=12", "--rows=2"]
    statuses, together = run(torchrun(2, python(script.__file__, *options)), timeout=500)
    assert statuses == [0]
    capsys.readouterr()
    script.train(script.parse_arguments(options))
    one, two = (
        np.array(re.findall(r"loss ([\d.]+)  labels (\d+)", output), float)
        for output in (capsys.readouterr().out, together)
    )
    assert len(one) == 12
    np.testing.assert_allclose(two, one, atol=1e-3)
    assert one[-1, 0] < one[0, 0] - 1
