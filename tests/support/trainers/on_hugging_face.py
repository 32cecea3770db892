"""What the ranks of test_hugging_face.py run."""

import warnings

import accelerate
import torch
import transformers

import feedline as fl
from feedline.integrations.accelerate import Accelerator
from feedline.integrations.transformers import Trainer
from support.trainers import schedules
from support.training import KINDS, error_of, example, run_and_resume, watch

task, with_transformers = example("task"), example("with_transformers")


def numbers(stream, **options):
    pipe = fl.Range(50).sharding_filter()
    pipe = pipe.filter(lambda _: True) if stream else pipe
    return fl.DataLoader(pipe.batch(4).collate(), **options)


def accumulate_and_gather(stream):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    loader = accelerator.prepare(numbers(stream, uneven="mask"))
    synced, gathered, scalars = [], [], []
    for _ in range(2):
        for batch, _ in loader:
            with accelerator.accumulate():
                synced.append(accelerator.sync_gradients)
            outputs = accelerator.gather_for_metrics({"ids": batch, "loss": torch.tensor(1.0)})
            gathered += outputs["ids"].tolist()
            scalars.append(len(outputs["loss"]))
    return synced, gathered, scalars


def skip_first_batches(folder, stream):
    """As Accelerate's own examples do it: after load_state, by a count of their own."""

    def prepared():
        accelerator = Accelerator(cpu=True)
        return accelerator, accelerator.prepare(numbers(stream))

    accelerator, loader = prepared()
    whole = []
    for batch in loader:
        whole.append(batch.tolist())
        accelerator.save_state(str(folder / str(len(whole))))
    accelerator.wait_for_everyone()
    rests = []
    for saved, skipped in [(None, 2), (2, 2), (len(whole), 0)]:
        accelerator, loader = prepared()
        if saved:
            accelerator.load_state(str(folder / str(saved)))
        rests.append([batch.tolist() for batch in accelerator.skip_first_batches(loader, skipped)])
    return whole, rests


def with_plain_accelerator(folder, stream):
    accelerator, loader = accelerate.Accelerator(cpu=True), numbers(stream)
    assert accelerator.prepare(loader) is loader
    accelerator.register_for_checkpointing(loader)
    whole = []
    for batch in loader:
        whole += loader.gather(batch).tolist()
        if len(whole) == 24:
            accelerator.save_state(str(folder))
    accelerator.wait_for_everyone()
    accelerator.load_state(str(folder))
    rest = [number for batch in loader for number in loader.gather(batch).tolist()]
    return whole, rest, error_of(accelerator.skip_first_batches, loader, 1)


def warnings_of_plain_gathering(uneven):
    accelerator = accelerate.Accelerator(cpu=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        accelerator.gather_for_metrics(next(iter(numbers(False, uneven=uneven))))
    return [str(warning.message) for warning in caught if warning.filename == __file__]


def steps_before_an_error():
    pipe = fl.Range(4).map(lambda x: 1 // (2 - x))
    service = fl.SequentialReadingService()
    loader = Accelerator(cpu=True).prepare(fl.DataLoader(pipe, reading_service=service))
    seen = []
    return seen, error_of(seen.extend, loader)


def make_trainer(folder, stream, kind=Trainer, batch_size=4, callbacks=None, **options):
    options = {"max_steps": 10, "save_steps": 1, "gradient_accumulation_steps": 3} | options
    arguments = transformers.Seq2SeqTrainingArguments(
        str(folder),
        use_cpu=True,
        learning_rate=0.1,
        disable_tqdm=True,
        ddp_find_unused_parameters=False,
        **options,
    )
    training, validation = task.make_loaders(stream, batch_size)
    return kind(
        with_transformers.Classifier(),
        arguments,
        train_dataset=training,
        eval_dataset={"held": validation},
        callbacks=callbacks,
    )


class SaveBeforeTheUpdate(transformers.TrainerCallback):
    """Saves where enable_jit_checkpoint may: with the third step's batches already read."""

    def on_pre_optimizer_step(self, args, state, control, **_):
        if state.global_step == 2:
            self.trainer._save_checkpoint(self.trainer.model, trial=None)


def accumulating(folder, stream):
    """An epoch's 10 batches make steps of 3, 3, 3 and 1."""

    def train(output, resume=None, **options):
        trainer = make_trainer(folder / output, stream, eval_strategy="epoch", **options)
        for callback in options.get("callbacks", ()):
            callback.trainer = trainer
        trainer.train(resume)

    runs = {0: watch(train, "whole")}
    for step, batches in [(4, 10), (5, 13)]:
        runs[batches] = watch(train, "rest", str(folder / "whole" / f"checkpoint-{step}"))
    watch(train, "early", callbacks=[SaveBeforeTheUpdate()], save_strategy="no")
    runs[6] = watch(train, "early", True)
    return runs


class Overriding(transformers.Trainer):
    def get_train_dataloader(self):
        return self.train_dataset

    def get_eval_dataloader(self, name):
        return self.eval_dataset[name]


def refusals(folder):
    watch(make_trainer(folder, False, Overriding, max_steps=2).train)
    foreign = str(folder / "checkpoint-1")
    watch(make_trainer(folder / "ours", False, max_steps=2).train)
    ours = str(folder / "ours" / "checkpoint-1")
    trainer = make_trainer(folder, False)
    return {
        "plain resume": error_of(make_trainer(folder, False, Overriding).train, foreign),
        "plain evaluation": error_of(make_trainer(folder, False, Overriding).evaluate),
        "foreign checkpoint": error_of(trainer.train, foreign),
        "other batch size": error_of(make_trainer(folder, False, batch_size=2).train, ours),
        "mask": error_of(trainer.evaluate, numbers(False, uneven="mask")),
    }


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    pass


def predict(folder, stream):
    counted = []

    def count(outputs, compute_result):
        counted.append(len(outputs.label_ids))
        return {"count": sum(counted)} if compute_result else None

    trainer = make_trainer(folder, stream, Seq2SeqTrainer, batch_eval_metrics=True)
    trainer.compute_metrics = count
    output = trainer.predict(trainer.eval_dataset["held"])
    return output.label_ids.tolist(), output.metrics["test_count"]


def language_model_loss(folder):
    """Its loss is scaled by the tokens of all ranks. Returns Trainer's and the model's own."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=16,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=1.0,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    tokens = torch.randint(16, (14, 6))
    pipe = fl.SequenceWrapper([{"input_ids": row, "labels": row} for row in tokens])
    loader = fl.DataLoader(pipe.sharding_filter().batch(4).collate())
    trainer = Trainer(model, transformers.TrainingArguments(str(folder), use_cpu=True))
    return trainer.evaluate(loader)["eval_loss"], model(tokens, labels=tokens).loss.item()


def on_three_ranks(folder):
    runs = {}
    for name, checkpoints in {
        "accelerate": {4: "epoch-0-4", 10: "epoch-0-10", 14: "epoch-1-4"},
        "transformers": {steps: f"checkpoint-{steps}" for steps in (4, 10, 14)},
    }.items():
        found = run_and_resume(f"with_{name}", folder / name, checkpoints)
        runs |= {(name, *key): run for key, run in found.items()}
    for kind in KINDS:
        stream, here = kind == "stream", folder / kind
        runs["accumulate and gather", kind] = accumulate_and_gather(stream)
        runs["skip", kind] = skip_first_batches(here / "skip", stream)
        runs["plain accelerator", kind] = with_plain_accelerator(here / "plain", stream)
        runs["predict", kind] = predict(here, stream)
        for batches, run in accumulating(here, stream).items():
            runs["accumulating", kind, batches] = run
    runs["warnings"] = [warnings_of_plain_gathering(uneven) for uneven in ("balance", "mask")]
    runs["schedules"] = schedules.all_ways()
    runs["error"] = steps_before_an_error()
    runs["refusals"] = refusals(folder / "refusals")
    runs["language model"] = language_model_loss(folder)
    return runs
