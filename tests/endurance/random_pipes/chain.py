"""Runs a random pipe as a chain of jobs, each of which resumes the last on another layout.

Every job runs to the end and is checked. The next one starts from a state that it had on the way.
"""

from collections import Counter

import feedline as fl
from endurance.random_pipes import checks
from endurance.random_pipes.draws import MOST_RANKS, draw_cut, draw_layout
from endurance.random_pipes.runs import EPOCHS, run
from support.loaders import flat


class Chain:
    def __init__(self, case, random, folder):
        self.case, self.random, self.folder = case, random, folder
        self.story = []
        """What has been done so far, for a failure's message."""
        self.jobs = self.refusals = 0
        self._totals = {}  # each epoch's samples in the first job

        # Where the last job was cut.
        self._layout, self._states, self._epoch = None, None, 0
        self._before = []  # the samples of that epoch up to the cut
        self._left = 0
        self._rest = None  # each rank's steps after the cut, by epoch

    def run(self):
        for _ in range(self.random.choice([1, 2, 2, 3, 3, 4])):
            layout = draw_layout(self.random, self.case, self._layout, self._left)
            self.jobs += 1
            ranks = self._run(self.case, layout)
            if any(rank.refusal for rank in ranks):
                self._check_refusal(layout, ranks)
                self.refusals += 1
                continue
            steps = self._check(self.case, layout, ranks)
            self._check_against_earlier_jobs(layout, ranks, steps)
            self._cut(layout, ranks, steps)
        in_mid_epoch = self._before and self._left
        if self.case.setting.own_shares and in_mid_epoch and not self.case.own_states:
            self._check_another_world_is_refused()

    def _run(self, case, layout):
        self.story.append(f"run {layout} under {case.setting.uneven!r}")
        return run(case, layout, self.folder, self._states)

    def _before_in(self, epoch):
        return self._before if epoch == self._epoch else []

    def _check(self, case, layout, ranks):
        """Returns each epoch's steps."""
        for rank in ranks:
            if rank.refusal:
                raise rank.refusal
            assert list(rank.epochs) == list(range(self._epoch, EPOCHS))
        by_epoch = {}
        for number in range(self._epoch, EPOCHS):
            epochs, before = [rank.epochs[number] for rank in ranks], self._before_in(number)
            self.story.append(f"  epoch {number}, by rank: {[epoch.steps for epoch in epochs]}")
            checks.check_ranks_agree(case, epochs)
            steps = by_epoch[number] = checks.batches_of(case, layout, epochs)
            checks.check_samples(case, before, steps)
            checks.check_step_sizes(case, layout, steps)
            checks.check_counts(case, layout, before, steps, epochs)
        return by_epoch

    def _check_against_earlier_jobs(self, layout, ranks, steps):
        """What the model leaves to the engine must still not depend on cuts and layouts."""
        if self._layout and layout[:2] == self._layout[:2]:
            rest = [{n: epoch.steps for n, epoch in rank.epochs.items()} for rank in ranks]
            assert rest == self._rest, "the same layout gives another rest"
        if checks.loses_samples(self.case):
            return
        for number in steps:
            total = Counter(self._before_in(number) + flat(flat(steps[number])))
            first = self._totals.setdefault(number, total)
            assert total == first, (
                f"epoch {number} gained {total - first} and lost {first - total} by resuming"
            )

    def _check_refusal(self, layout, ranks):
        """Only "balance" may refuse, on every rank, and only for too few samples."""
        for rank in ranks:
            expected = (
                self.case.setting.uneven == "balance" and type(rank.refusal) is fl.UnevenError
            )
            if rank.refusal and not expected:
                raise rank.refusal
        assert all(rank.refusal for rank in ranks), "only some ranks were refused"
        masked = self.case._replace(setting=self.case.setting._replace(uneven="mask"))
        steps = self._check(masked, layout, self._run(masked, layout))
        refused = max(ranks[0].epochs, default=self._epoch)
        # A loader that is built for a whole epoch need not wait for its state to refuse it.
        suspects = [steps[refused]] if ranks[0].epochs else steps.values()
        if all(checks.can_be_balanced(self.case, layout, epoch) for epoch in suspects):
            raise ranks[0].refusal

    def _cut(self, layout, ranks, steps):
        number = self.random.choice([self._epoch, self._epoch, EPOCHS - 1])
        cut = draw_cut(self.random, len(steps[number]))
        self._before = self._before_in(number) + flat(flat(steps[number][:cut]))
        self._left = len(flat(flat(steps[number][cut:])))
        self._layout, self._epoch = layout, number
        savers = ranks if self.case.own_states else ranks[:1]
        self._states = [rank.epochs[number].states[: cut + 1][-1] for rank in savers]
        self._rest = [
            {n: e.steps[cut if n == number else 0 :] for n, e in rank.epochs.items() if n >= number}
            for rank in ranks
        ]
        self.story.append(f"cut after {cut} of those steps of epoch {number}: {self._states}")

    def _check_another_world_is_refused(self):
        layout = self._layout._replace(world=self._layout.world % MOST_RANKS + 1, batch_size=2)
        # "balance" may refuse the layout for its own reasons, and fullsync() allows only "drop".
        uneven = "drop" if "fullsync" in self.case.rows else "mask"
        case = self.case._replace(setting=self.case.setting._replace(uneven=uneven))
        for rank in self._run(case, layout):
            assert isinstance(rank.refusal, fl.StateError), f"another world gave {rank.refusal!r}"
