"""Native image transforms, with torchvision's arguments and sampling rules.

An image is a uint8 tensor or array of shape (C, H, W). In a pipe, transforms that follow each other
run as one, which decodes only the pixels that reach the result and gives the same bits.
"""

from feedline.vision._color import (
    AutoAugment,
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandAugment,
    RandomGrayscale,
    RandomSolarize,
    TrivialAugmentWide,
)
from feedline.vision._combinations import (
    Compose,
    CutMix,
    Joint,
    MixUp,
    RandomApply,
    RandomChoice,
    Views,
)
from feedline.vision._geometry import (
    CenterCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomIoUCrop,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
    ScaleJitter,
)
from feedline.vision._pixels import Decode, Normalize, RandomErasing
from feedline.vision._transform import InterpolationMode

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "Decode",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Joint",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ScaleJitter",
    "TrivialAugmentWide",
    "Views",
]
