"""The scripts that open the guides to vision recipes train on two ranks."""

import math
import re

from support import datasets, launchers
from support.doc_pages import ROOT, blocks

GUIDES = ["classification", "self-supervised", "detection", "captions"]


def test_each_script_runs_to_its_end_on_both_ranks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    datasets.write_photos(tmp_path / "photos", classes=2, each=9)
    datasets.write_coco(tmp_path / "coco", 8)
    datasets.write_captions(tmp_path / "captions", 20)
    for guide in GUIDES:
        script = tmp_path / f"{guide}.py"
        script.write_text(blocks(ROOT / "docs" / f"{guide}.md")[0].code)
        statuses, output = launchers.run(launchers.srun(2, launchers.python(script), master=True))
        assert statuses == [0, 0]
        losses = [float(loss) for loss in re.findall(r"loss (nan|inf|\d+\.\d{3})", output)]
        assert len(losses) >= 2
        assert all(map(math.isfinite, losses))
