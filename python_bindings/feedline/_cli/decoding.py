"""How `feedline bench` decodes a dataset's images, sounds and videos."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline import audio, video, vision
from feedline._cli.media import medium_of
from feedline._pipe import Pipe

_SAMPLES_SEEN = 32


@dataclass(frozen=True)
class _Recipe:
    heading: str
    noun: str
    words: str
    find: Callable[[object], object]
    transforms: Callable[[], list[Any]]


def find_image(sample: object) -> object:
    return _first("images", sample)


def find_sound(sample: object) -> object:
    return _first("audio", sample)


def find_video(sample: object) -> object:
    return _first("video", sample)


_RECIPES = {
    "images": _Recipe(
        "Images",
        "JPEG, PNG or WebP",
        "decoded and cropped to 224 pixels",
        find_image,
        lambda: [vision.Decode(), vision.RandomResizedCrop(224)],
    ),
    "audio": _Recipe(
        "Sounds",
        "sound",
        "decoded at 16 kHz and cropped to 10 seconds",
        find_sound,
        lambda: [audio.Decode(16000), audio.RandomCrop(160_000)],
    ),
    "video": _Recipe(
        "Videos",
        "video",
        "decoded to 16 frames at stride 4, and cropped to 224 pixels",
        find_video,
        lambda: [video.Decode(16, stride=4, pad="loop"), vision.RandomResizedCrop(224)],
    ),
}


@dataclass
class Decoding:
    wanted: bool
    #: Whether the samples are known to differ in which fields hold files.
    mixed: bool = False
    #: Whether `add_to` took every sample to have files where the first few have them.
    presumes_fields: bool = False
    #: What `add_to` did, and to what. Empty for a target that is no dataset.
    words: str = ""
    heading: str = "Images"

    def add_to(self, pipe: Pipe, source: Pipe) -> Pipe:
        """`pipe`, which has the samples of `source`, with their files decoded."""
        if not self.wanted:
            self.words = "not decoded, as --no-decode asks"
            return pipe
        few = source.shuffle() if source._native.indexed() else source
        seen = [_media_in(sample) for sample in itertools.islice(few, _SAMPLES_SEEN)]
        if not any(seen):
            self.words = (
                "none decoded: the samples looked at have no JPEG, PNG, WebP, sound or video field"
            )
            return pipe
        counts = Counter(medium for media in seen for medium in media.values())
        commonest = _RECIPES[counts.most_common(1)[0][0]]
        self.heading = commonest.heading
        self.presumes_fields = seen.count(seen[0]) == len(seen) and not self.mixed
        if not self.presumes_fields:
            self.words = (
                f"each sample's first {commonest.noun} is {commonest.words}, and samples without "
                "one are left out. The samples differ in their fields, so "
                f"{commonest.find.__name__} looks for it in Python"
            )
            return pipe.map(commonest.find).filter(bool).map(vision.Compose(commonest.transforms()))
        notes = []
        for medium in sorted(counts):
            fields = sorted(field for field, own in seen[0].items() if own == medium)
            notes.append(f"{', '.join(fields)}: {_RECIPES[medium].words}")
            for field in fields:
                pipe = pipe.map(vision.Compose(_RECIPES[medium].transforms()), input_col=field)
        self.words = "; ".join(notes)
        return pipe


def _first(medium: str, sample: object) -> object:
    """None if the sample has no such file."""
    fields = sample.items() if isinstance(sample, dict) else ()
    return next((value for name, value in fields if medium_of(str(name), value) == medium), None)


def _media_in(sample: object) -> dict[str, str]:
    fields = sample.items() if isinstance(sample, dict) else ()
    return {name: medium for name, value in fields if (medium := medium_of(str(name), value))}
