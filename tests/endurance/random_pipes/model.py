"""What a pipe must yield in an epoch, in plain Python. Nothing here uses the engine.

Every sample is an int. Where the engine chooses which samples come, as for a header after a
shuffle, the model holds bounds in place of one answer.
"""

from collections import Counter
from dataclasses import dataclass, replace

#: A bad sample of an indexed pipe, which keeps its position until the pipe is read as a stream.
BAD = None


@dataclass(frozen=True)
class Model:
    possible: list
    """No sample comes more often than it stands here."""
    certain: list
    """Each of these comes."""
    least: int
    most: int
    indexed: bool
    ordered: bool = True
    """Whether the samples are exactly `possible`, in that order."""
    lanes: int = 0
    """0 before the shard point."""
    random: bool = False
    """Whether a stage so far draws an order."""
    faulty: bool = False
    """Whether a stage so far can fail."""
    skipped: int | None = 0
    dropped: int | None = 0
    """These two are None where the count is the engine's choice."""

    @classmethod
    def of(cls, samples, indexed, **facts):
        samples = list(samples)
        return cls(samples, samples, len(samples), len(samples), indexed, **facts)

    @property
    def exact(self):
        return len(self.certain) == len(self.possible)

    @property
    def one_sequence(self):
        """Whether positions count over the whole pipe, and not in each of several lanes."""
        return self.indexed or self.lanes <= 1

    def but(self, **changes):
        return replace(self, **changes)

    def holding(self, samples):
        count = len(samples)
        return self.but(possible=samples, certain=samples, least=count, most=count)

    def mapped(self, function):
        def apply(samples):
            return [x if x is BAD else function(x) for x in samples]

        return self.but(possible=apply(self.possible), certain=apply(self.certain))

    def expanded(self, function):
        """Each sample becomes the samples `function(sample)`."""
        possible = [y for x in self.possible for y in function(x)]
        certain = [y for x in self.certain for y in function(x)]
        sizes = sorted(len(function(x)) for x in self.possible)
        least = max(len(certain), sum(sizes[: self.least]))
        most = sum(sizes[::-1][: self.most])
        return self.but(possible=possible, certain=certain, least=least, most=most)

    def without(self, unwanted, counter=None):
        """`counter` names the count that the unwanted samples add to."""
        rest = self.expanded(lambda x: [] if unwanted(x) else [x])
        gone = len(self.possible) - len(rest.possible)
        if not counter or not gone:
            return rest
        return rest.but(**{counter: _sum(getattr(self, counter), gone if self.exact else None)})

    def stream(self):
        rest = self.without(lambda x: x is BAD, "skipped")
        return rest.but(indexed=False, ordered=self.ordered and self.lanes <= 1)

    def unordered(self):
        return self.but(ordered=False)

    def shuffled(self):
        return self.but(ordered=False, random=True)

    def read(self, times):
        """The counts when the stages so far run that often, or an unknown number of times."""

        def scaled(count):
            return 0 if count == 0 else None if None in (count, times) else count * times

        return self.but(skipped=scaled(self.skipped), dropped=scaled(self.dropped))

    def passes(self, count):
        whole = self.read(count)
        return whole.but(
            possible=self.possible * count,
            certain=self.certain * count,
            least=self.least * count,
            most=self.most * count,
        )

    def some(self, least, most):
        """Between `least` and `most` of the samples, of the engine's choice."""
        if least >= self.most:
            return self.read(None)
        least, most = min(least, self.least), min(most, self.most)
        return self.read(None).but(certain=[], least=least, most=most, ordered=False)

    def first(self, limit):
        if self.ordered:
            return self.read(None).holding(self.possible[:limit])
        return self.some(limit, limit if self.one_sequence else limit * self.lanes)

    def then(self, other):
        return self.but(
            possible=self.possible + other.possible,
            certain=self.certain + other.certain,
            least=self.least + other.least,
            most=self.most + other.most,
            ordered=self.ordered and other.ordered,
            random=self.random or other.random,
            faulty=self.faulty or other.faulty,
            skipped=_sum(self.skipped, other.skipped),
            dropped=_sum(self.dropped, other.dropped),
        )

    def surplus_in(self, samples):
        return sorted((Counter(samples) - Counter(self.possible)).elements())

    def missing_in(self, samples):
        return sorted((Counter(self.certain) - Counter(samples)).elements())


def alike(first, second):
    """Two inputs of an operator that is indexed only if both are."""
    both = first.indexed and second.indexed
    return (first, second) if both else (first.stream(), second.stream())


def _sum(first, second):
    return None if None in (first, second) else first + second
