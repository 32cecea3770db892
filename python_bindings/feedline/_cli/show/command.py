"""Takes one batch, prints its origins, and draws its images or prints its rows."""

from __future__ import annotations

import argparse
import io
import itertools
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image

from feedline import _inspection, _recipe, audio
from feedline._cli import target, terminal
from feedline._cli.errors import UsageError
from feedline._cli.show import columns, media, pictures, steps
from feedline._cli.show.annotations import Annotations
from feedline._cli.show.columns import Columns, Name
from feedline._cli.show.origins import print_origins
from feedline._cli.show.pictures import Index
from feedline._cli.show.sheet import Section, Tile, draw_sheet
from feedline._cli.terminal import count, plain, say
from feedline._loader import DataLoader
from feedline._pipe import Pipe
from feedline.vision import Joint, Normalize

_CAPTION_LINES = 3
_TABLE_COLUMNS = 8

_T = TypeVar("_T")


def run(arguments: argparse.Namespace) -> int:
    output = Path(arguments.output)
    format = Image.registered_extensions().get(output.suffix.lower())
    if format not in ("PNG", "JPEG", "WEBP", "PDF", "TIFF", "BMP"):
        raise UsageError(f"{output} must end in .png, .jpg, .webp or .pdf")
    if arguments.state is not None and arguments.epoch is not None:
        raise UsageError("--state says which epoch it is, so leave out --epoch")
    with terminal.output_aside():
        model = target.load(arguments)
        ranks, batch = _take_batch(model, arguments)
    if model.rank != 0:
        return 0
    if arguments.json:
        terminal.print_json([{"rank": taken.rank, "origins": taken.origins} for taken in ranks])
        return 0

    title = f"{arguments.target}, epoch {ranks[0].epoch}, step {arguments.step}"
    if arguments.state is not None:
        title += f" after {arguments.state}"
    if arguments.world_size is not None:
        title += f", rank {ranks[0].rank} of {arguments.world_size}"
    say((title, "bold"))
    width = max((len(columns.title(name)) for name in batch), default=0)
    for name, column in batch.items():
        say(f"  {columns.title(name):<{width}}  ", (columns.summary(column), "dim"))
    say()
    print_origins(ranks, arguments.limit)
    annotations = Annotations(batch, _last_in(model.pipe, Joint))
    sections = _sections(batch, model.pipe, annotations, arguments.limit)
    if not sections:
        _print_rows(batch, arguments.limit)
        return 0
    encoded = io.BytesIO()
    draw_sheet(title, sections).save(encoded, format)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(encoded.getvalue())
    say(f"Wrote {count(sum(len(section.tiles) for section in sections), 'image')} to {output}")
    return 0


def _take_batch(
    model: DataLoader, arguments: argparse.Namespace
) -> tuple[list[steps.Taken], Columns]:
    """The ranks that have the step, and the first one's batch.

    A pipe that makes no batches gives several steps, as if they were one.
    """
    pipe = model.pipe
    plan, batching = _inspection.plan_of(pipe), _inspection.batch_stage(pipe)
    batched = batching is not None or (plan.batching and "unbatch" not in plan.operators)
    wanted = 1 if batched else min(arguments.batch_size, arguments.limit)
    ranks = [taken for taken in steps.take(model, arguments, wanted) if taken.steps]
    if not ranks:
        raise UsageError(f"epoch {arguments.epoch or 0} has no step {arguments.step}")
    batches = ranks[0].steps
    marks: Columns = {}
    if model._options["uneven"] == "mask":
        marks = {("valid",): [bool(mark) for _, valid in batches for mark in valid]}
        batches = [batch for batch, _ in batches]
    if not batched or pipe is batching:
        return ranks, columns.of_samples(batches[0] if batched else batches) | marks
    return ranks, columns.of_collated(batches[0], plan.collates_by_default) | marks


def _last_in(pipe: Pipe, kind: type[_T]) -> _T | None:
    functions = [x for stage in _recipe.stages(pipe) for x in _recipe.functions(stage)]
    while functions:
        function = functions.pop()
        if isinstance(function, kind):
            return function
        functions += (
            [function.transform]
            if isinstance(function, Joint)
            else getattr(function, "transforms", [])
        )
    return None


def _hints_of(pipe: Pipe) -> media.Hints:
    whisper = _last_in(pipe, audio.WhisperFeatures)
    bands = whisper or _last_in(pipe, audio.MelSpectrogram)
    makers = (audio.Decode, audio.RandomCrop, audio.PadOrTrim)
    return media.Hints(
        has_sounds=any(_last_in(pipe, kind) for kind in makers),
        n_mels=bands.n_mels if bands else None,
        in_decibels=bool(whisper or _last_in(pipe, audio.AmplitudeToDB)),
    )


def _sections(batch: Columns, pipe: Pipe, annotations: Annotations, limit: int) -> list[Section]:
    normalize, hints = _last_in(pipe, Normalize), _hints_of(pipe)
    drawn = [*annotations.boxes, *annotations.labels] if annotations.image else []
    rest = {name: column for name, column in batch.items() if name not in drawn}
    words = {}
    for name, column in rest.items():
        has_bytes = name[-1:] == ("path",) and any(batch.get((*name[:-1], "bytes"), []))
        if not has_bytes and (made := media.as_pictures(name, column, hints, limit + 1)):
            rest[name], words[name] = made

    def find(masks: bool) -> dict[Name, list[tuple[Index, Any]]]:
        found = {name: pictures.find_images(column, masks) for name, column in rest.items()}
        lists = {name: list(itertools.islice(images, limit + 1)) for name, images in found.items()}
        return {name: images for name, images in lists.items() if images}

    found = find(masks=False) and find(masks=True)
    sections = []
    for name, images in found.items():
        shown = images[:limit]
        if len(images) > limit and shown[0][0][:-1] != images[limit][0][:-1]:  # whole groups only
            shown = [image for image in shown if image[0][:-1] != images[limit][0][:-1]]
        screen, scale = pictures.to_screen([image for _, image in shown], normalize)
        labels = _labels_for(name, {k: v for k, v in rest.items() if k not in found})
        tiles = [
            Tile(image, _own_caption(original) + _caption(labels, index), index[:-1])
            for (index, original), image in zip(shown, screen, strict=True)
        ]
        notes = [columns.summary(batch[name]), words.get(name, scale)]
        if name == annotations.image:
            notes.append(annotations.note())
            for (index, _), tile in zip(shown, tiles, strict=True):
                if tile.image and len(index) == 1:
                    tile.image = annotations.tinted(tile.image, index[0])
                    tile.boxes = annotations.boxes_of(index[0])
        notes.append(f"the first {len(shown)} are shown" if len(images) > limit else "")
        sections.append(Section(f"{columns.title(name)}: {'; '.join(filter(None, notes))}", tiles))
    return sections


def _own_caption(image: Any) -> list[str]:
    caption = getattr(image, "info", {}).get("caption")
    return [caption] if isinstance(caption, str) else []


def _labels_for(image: Name, others: Columns) -> Columns:
    """The fields beside an image or above it, the nearest first, and names such as keys last."""
    near = {name: x for name, x in others.items() if name[:-1] == image[: len(name) - 1]} or others
    order = sorted(near, key=lambda name: (-len(name), name[-1:] in (("key",), ("__key__",))))
    return {name: near[name] for name in order}


def _caption(labels: Columns, index: Index) -> list[str]:
    lines = []
    for name, value in labels.items():
        for position in index:
            if (columns.length(value) or 0) > position:
                value = value[position]
        if value is not None:
            named = not isinstance(value, str) and name and not name[-1].isdigit()
            lines.append(f"{name[-1]} " * bool(named) + columns.cell(value, 200))
    return lines[:_CAPTION_LINES] or [f"#{'.'.join(map(str, index))}"]


def _print_rows(batch: Columns, limit: int) -> None:
    shown = dict(itertools.islice(batch.items(), _TABLE_COLUMNS))
    rows = max(map(len, shown.values()), default=0)
    width = max(2 * terminal.out.width // max(len(shown), 1), 24)
    table = terminal.table(["#", *map(columns.title, shown)], numbers=["#"])
    for row in range(min(rows, limit)):
        cells = (columns.cell(x[row], width) if row < len(x) else "" for x in shown.values())
        table.add_row(plain(row, "dim"), *map(plain, cells))
    terminal.out.print(table)
    parts = [f"{min(rows, limit):,} of {count(rows, 'row')}"]
    if len(shown) < len(batch):
        parts.append(f"{len(shown)} of {len(batch)} fields")
    say((f"{' and '.join(parts)}. The batch has no images, so no sheet was written.", "dim"))
