"""The transforms that hold other transforms, and those that mix the samples of a batch."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from feedline import _native
from feedline.vision import _arguments as parse
from feedline.vision._transform import _Transform


@dataclass(frozen=True)
class Compose(_Transform):
    """Applies `transforms` in turn. Any callable may be among them."""

    transforms: Sequence[Callable[[Any], Any]]

    def _build(self) -> _native.Function:
        return _native.vision_compose(parse.callables("Compose", self.transforms))


@dataclass(frozen=True)
class RandomApply(_Transform):
    """Applies all of `transforms` with probability `p`, or none. They may be any callables."""

    transforms: Sequence[Callable[[Any], Any]]
    p: float = 0.5

    def _build(self) -> _native.Function:
        return _native.vision_random_apply(parse.callables("RandomApply", self.transforms), self.p)


@dataclass(frozen=True)
class RandomChoice(_Transform):
    """Applies one of `transforms`, by the weights in `p`. They may be any callables."""

    transforms: Sequence[Callable[[Any], Any]]
    p: Sequence[float] | None = None

    def _build(self) -> _native.Function:
        transforms = parse.callables("RandomChoice", self.transforms)
        if self.p is not None and not parse.floats(self.p):
            raise ValueError("RandomChoice: p must have one weight for each transform")
        return _native.vision_random_choice(
            transforms, [] if self.p is None else parse.floats(self.p)
        )


@dataclass(frozen=True)
class Views(_Transform):
    """Gives a list with the result of each of `transforms` for one image, which is decoded once.

    Each view makes its own random choices, also where a transform is listed several times.
    """

    transforms: Sequence[Callable[[Any], Any]]

    def _build(self) -> _native.Function:
        return _native.vision_views(parse.callables("Views", self.transforms))


@dataclass(frozen=True)
class Joint(_Transform):
    """Takes a sample, applies `transform` to its `image`, and keeps its masks and boxes in step.

    `transform` must be made of this module's transforms. The other arguments name fields, by key or
    by index, and `masks` and `labels` may each name several. Masks follow the image's geometry by
    nearest neighbour. Boxes, in "xyxy", "xywh" or "cxcywh" pixels, are clamped to the image. Those
    that are left empty go, with their items in `labels` and their own masks.
    """

    transform: Callable[[Any], Any]
    _: KW_ONLY
    image: str | int = "image"
    masks: str | int | Sequence[str | int] | None = None
    boxes: str | int | None = None
    labels: str | int | Sequence[str | int] | None = None
    box_format: str | enum.Enum = "xyxy"

    def _build(self) -> _native.Function:
        if not callable(self.transform):
            raise TypeError(
                f"Joint takes one transform, such as a Compose, but got {self.transform!r}"
            )
        return _native.vision_joint(
            self.transform,
            self.image,
            parse.fields(self.masks),
            self.boxes,
            parse.fields(self.labels),
            parse.box_format(self.box_format),
        )


@dataclass(frozen=True)
class _Mixing(_Transform):
    alpha: float = 1.0
    _: KW_ONLY
    num_classes: int
    image: str | int = "image"
    label: str | int = "label"


@dataclass(frozen=True)
class MixUp(_Mixing):
    """Takes a collated batch, and blends each normalised image with the one before it.

    One share for the whole batch is drawn from Beta(alpha, alpha). The labels are mixed alike, and
    become float32 of shape (B, num_classes). `image` and `label` name fields, by key or by index.
    """

    def _build(self) -> _native.Function:
        return _native.vision_mix_up(
            parse.integer("num_classes", self.num_classes), self.alpha, self.image, self.label
        )


@dataclass(frozen=True)
class CutMix(_Mixing):
    """Takes a collated batch, and pastes into each image a rectangle from the one before it.

    The labels are mixed by area. The arguments are those of `MixUp`.
    """

    def _build(self) -> _native.Function:
        return _native.vision_cut_mix(
            parse.integer("num_classes", self.num_classes), self.alpha, self.image, self.label
        )
