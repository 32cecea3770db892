"""How `feedline bench` decodes a dataset's images, in whichever fields they lie."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from feedline import vision
from feedline._pipe import Pipe

_SAMPLES_SEEN = 32
_CROPPED = "decoded and cropped to 224 pixels"


@dataclass
class Decoding:
    wanted: bool
    #: Whether the samples are known to differ in which fields hold images.
    mixed: bool = False
    #: Whether `add_to` took every sample to have images where the first few have them.
    presumes_fields: bool = False
    #: What `add_to` did. Empty for a target that is no dataset.
    words: str = ""

    def add_to(self, pipe: Pipe, source: Pipe) -> Pipe:
        """`pipe`, which has the samples of `source`, with their images decoded."""
        if not self.wanted:
            self.words = "not decoded, as --no-decode asks"
            return pipe
        few = source.shuffle() if source._native.indexed() else source
        layouts = {frozenset(_images_in(sample)) for sample in itertools.islice(few, _SAMPLES_SEEN)}
        if not any(layouts):
            self.words = "none decoded: the samples looked at have no JPEG, PNG or WebP field"
            return pipe
        crop = vision.Compose([vision.Decode(), vision.RandomResizedCrop(224)])
        self.presumes_fields = len(layouts) == 1 and not self.mixed
        if not self.presumes_fields:
            self.words = (
                f"each sample's first JPEG, PNG or WebP is {_CROPPED}, and samples without one are "
                "left out. The samples differ in their fields, so find_image looks for it in Python"
            )
            return pipe.map(find_image).filter(bool).map(crop)
        fields = sorted(layouts.pop())
        self.words = f"{', '.join(fields)}: {_CROPPED}"
        for field in fields:
            pipe = pipe.map(crop, input_col=field)
        return pipe


def find_image(sample: object) -> bytes:
    """Empty if the sample has none."""
    return next(iter(_images_in(sample).values()), b"")


def _images_in(sample: object) -> dict[str, bytes]:
    fields = sample.items() if isinstance(sample, dict) else ()
    # Hugging Face's image columns hold {"bytes", "path"}.
    found = {name: x.get("bytes") if isinstance(x, dict) else x for name, x in fields}
    return {
        name: data for name, data in found.items() if isinstance(data, bytes) and _is_image(data)
    }


def _is_image(data: bytes) -> bool:
    is_webp = data.startswith(b"RIFF") and data.startswith(b"WEBP", 8)
    return is_webp or data.startswith((b"\xff\xd8\xff", b"\x89PNG"))
