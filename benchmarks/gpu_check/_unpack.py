"""The `__main__` of the bundle. It unpacks itself, as native code cannot run from a zip."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(sys.argv[0]) as bundle:
    wanted, own = bundle.read("python").decode().strip(), "{}.{}".format(*sys.version_info)
    if wanted != own:
        sys.exit(f"This bundle is for Python {wanted}. Run scripts/gpu-bundle with Python {own}.")
    bundle.extractall(folder)
    for wheel in Path(folder).glob("*.whl"):
        with zipfile.ZipFile(wheel) as package:
            package.extractall(folder)
    path = os.pathsep.join([folder, *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-m", "gpu_check", *sys.argv[1:]]
    sys.exit(subprocess.call(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}))
