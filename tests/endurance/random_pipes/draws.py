"""Draws a pipe as Python text with its model, the layouts that run it, and where they are cut."""

import re
from typing import NamedTuple

from endurance.random_pipes.endings import ENDINGS, Ending
from endurance.random_pipes.operators import JOINS, OPERATORS, shard
from endurance.random_pipes.sources import SOURCES

MOST_RANKS = 4
MOST_SAMPLES = 70


class Setting(NamedTuple):
    """What all runs of a pipe have in common."""

    seed: int
    uneven: str
    skips: bool
    own_shares: bool
    """Whether the source is an iterable that yields only its rank's share."""
    first_world: int
    lanes: int
    names_lanes: bool


class Case(NamedTuple):
    setting: Setting
    text: str
    """Statements that leave the pipe in `p`, given `DATA`, `B`, `W` and `rank`."""
    ending: Ending
    rows: set
    """The names of the sources and operators that were drawn."""

    @property
    def own_states(self):
        """Whether each rank has a state of its own."""
        return self.setting.uneven == "allow" and not self.ending.model.indexed


class Layout(NamedTuple):
    world: int
    batch_size: int
    threads: int | None
    workers: int
    prefetch: int
    memory_limit: int | None


class _Writer:
    """Writes the statements of one pipe."""

    def __init__(self, random, setting):
        self.random, self.setting = random, setting
        self.lines, self.rows = [], set()

    def chain(self, name, stages, sharded):
        """Defines the pipe `name`, and returns its model."""
        model = self._source(name)
        shard_at = self.random.randint(0, stages) if sharded and not model.lanes else None
        for place in range(stages + 1):
            if place == shard_at:
                model = self._add(name, "sharding_filter", *shard(model, self.setting))
            if place < stages:
                joins = name == "p" and not self.setting.own_shares and self.random.random() < 0.18
                model = self._join(model) if joins else self._operator(name, model)
        return model

    def _add(self, name, row, text, model):
        self.rows.add(row)
        self.lines.append(f"{name} = " + re.sub(r"\bp\b", name, text))
        return model

    def _pick(self, table, rows, *arguments):
        while True:
            row = self.random.choice(rows)
            if result := table[row](*arguments):
                return row, *result

    def _source(self, name):
        rows = ["IterableWrapper sharded"] if self.setting.own_shares else list(SOURCES)
        model = self._add(name, *self._pick(SOURCES, rows, self.random, self.setting))
        if name == "p":
            return model
        return self._add(name, "map", "p.map(lambda x: x + 1000)", model.mapped(lambda x: x + 1000))

    def _operator(self, name, model):
        rows = [*OPERATORS, *["shuffle"] * 4, *["map that fails"] * 4]
        if model.indexed:
            rows += ["sample", "episodes", "split_classes", "select_classes"]
        return self._add(name, *self._pick(OPERATORS, rows, model, self.random, self.setting))

    def _join(self, model):
        other = self.chain("q", self.random.randint(0, 1), sharded=model.lanes > 0)
        return self._add("p", *self._pick(JOINS, list(JOINS), model, other, self.random))


def draw_setting(random):
    world = random.randint(1, MOST_RANKS)
    own_shares = random.random() < 0.06
    names_lanes = random.random() < 0.5 and not own_shares
    return Setting(
        seed=random.randrange(1000),
        uneven=random.choices(["balance", "mask", "drop", "allow"], [6, 2, 1, 1])[0],
        skips=random.random() < 0.25,
        own_shares=own_shares,
        first_world=world,
        lanes=random.randint(1, 6) if names_lanes else world,
        names_lanes=names_lanes,
    )


def draw_case(random):
    setting = draw_setting(random)
    while True:
        writer = _Writer(random, setting)
        model = writer.chain("p", random.choice([0, 1, 2, 2, 3, 3, 4, 5]), sharded=True)
        if random.random() < 0.15:
            writer.lines.append("p = p.map(augment)")
        ending = None
        while not ending:
            [draw_ending] = random.choices(list(ENDINGS), list(ENDINGS.values()))
            ending = draw_ending(model, random, setting)
        enough = ending.model.most >= 2 * MOST_RANKS or random.random() < 0.2
        if enough and ending.model.most <= MOST_SAMPLES:
            return Case(
                setting, "\n".join([*writer.lines, f"p = {ending.text}"]), ending, writer.rows
            )


def draw_layout(random, case, last, left):
    """`last` is the layout that saved the state, with `left` samples of its epoch to come."""
    balances = case.setting.uneven == "balance"
    if last and random.random() < 0.25:
        world, size = last.world, last.batch_size
    else:
        world, size = random.randint(1, MOST_RANKS), random.randint(1, 5)
        if not last or case.own_states or case.setting.own_shares:
            world = case.setting.first_world
        elif balances and 0 < left < world and random.random() < 0.6:
            world = left
        # One sample a step can be balanced only if the length is known, and then seldom.
        if balances and world > 1 and not (case.ending.model.indexed and random.random() < 0.2):
            size = max(size, 2)
    return Layout(
        world,
        size,
        threads=random.choice([0, 0, 0, None, 2]),
        workers=int(world <= 2 and random.random() < 0.002),
        prefetch=random.randint(0, 3),
        memory_limit=2**20 if random.random() < 0.2 else None,
    )


def draw_cut(random, steps):
    """After how many of an epoch's steps a run is cut."""
    anywhere = random.randint(0, steps)
    cut = random.choice([0, 1, 1, 1, 2, 2, steps - 2, steps - 1, steps, *[anywhere] * 5])
    return min(max(cut, 0), steps)
