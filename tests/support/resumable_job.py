"""A rank that notes its samples in the current folder, and saves or resumes a state there.

With the argument "wait", it stops for a signal after three steps, and then saves and exits. With
"stay", it saves after three steps and waits to be ended. One that has resumed does neither.
"""

import json
import signal
import sys
from pathlib import Path

import feedline as fl

COUNT = 120
STATE = Path("state.json")


def is_kept(number):
    return number % 7 != 0


def delivered(folder):
    """The samples of each world size's ranks."""
    found = {}
    for path in Path(folder).glob("*.samples"):
        world_size = int(path.name.split("-")[0])
        found.setdefault(world_size, []).extend(map(int, path.read_text().split()))
    return found


def main(mode=None):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    pipe = fl.Range(COUNT).shuffle().sharding_filter(lanes=6).filter(is_kept).batch(4)
    loader = fl.DataLoader(pipe, tensors="numpy")
    if resumed := STATE.exists():
        loader.load_state_dict(json.loads(STATE.read_text()))
    with Path(f"{loader.world_size}-{loader.rank}.samples").open("a") as notes:
        for step, batch in enumerate(loader, 1):
            print(*batch, file=notes, flush=True)
            if step < 3 or resumed or not mode:
                continue
            loader.gather(batch)  # Every rank has noted this step.
            if mode == "wait":
                Path("waiting").touch()
                signal.sigwait([signal.SIGUSR1])
            if loader.rank == 0:
                STATE.write_text(json.dumps(loader.state_dict()))
            loader.gather(batch)
            if mode == "stay":
                signal.pause()
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
