"""torchvision's transforms, to compare with.

PyPI's torchvision is built for CUDA, and fails to import beside a torch that is not. So
scripts/setup keeps it out of the environment's own packages, where the trainers would find it. Its
transforms are pure Python, and need none of the operators whose registration fails.
"""

import importlib
import sys
import types
from pathlib import Path

_FOLDER = str(Path(sys.prefix) / "oracle")

sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")
sys.path.append(_FOLDER)
try:
    v2 = importlib.import_module("torchvision.transforms.v2")
    tv_tensors = importlib.import_module("torchvision.tv_tensors")
finally:
    sys.path.remove(_FOLDER)
