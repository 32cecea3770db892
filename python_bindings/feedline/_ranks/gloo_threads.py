"""Lets gloo's threads finish before the interpreter exits.

Such a thread frees a collective's tensors after the caller has gone on, and takes the GIL for that.
If the interpreter is finalising by then, the process aborts, and a job that has done all its work
counts as failed. Neither `barrier` nor `destroy_process_group` waits for these threads.
"""

from __future__ import annotations

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

#: Longer than Python's switch interval, at which a thread that waits for the GIL wakes.
_PAUSE = 0.02
_LONGEST_WAIT = 5.0


def await_gloo_threads() -> None:
    """Returns once all of them have slept through a pause in which the GIL was on offer."""
    if "torch.distributed" not in sys.modules:
        return
    deadline = time.monotonic() + _LONGEST_WAIT
    before = _activity()
    while before and time.monotonic() < deadline:
        time.sleep(_PAUSE)
        now = _activity()
        if now == before and all(state == "S" for state, _ in now):
            return
        before = now


def _activity() -> list[tuple[str, str]]:
    """Each thread's state, and how often it has gone to sleep."""
    found = []
    for file in Path("/proc/self/task").glob("*/status"):
        with suppress(OSError):  # The thread has ended.
            fields = dict(re.findall(r"(\w+):\s+(\S+)", file.read_text(errors="replace")))
            if fields["Name"] == "pt_gloo_runloop":
                found.append((fields["State"], fields.get("voluntary_ctxt_switches", "")))
    return found
