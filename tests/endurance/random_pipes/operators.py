"""Every operator, as Python text and as a model. A new operator adds one function here.

A function gets its input's model, and returns the text of an expression over the pipe `p` with the
result's model, or None where the manual rules the operator out. Each stage gives ints again.
"""

from collections import Counter
from itertools import accumulate, zip_longest

from endurance.random_pipes.model import BAD, Model, alike

#: Those with one input, and those that also read the pipe `q`. A name starts with the operator's.
OPERATORS, JOINS = {}, {}


def row(name, table=OPERATORS):
    return lambda function: table.setdefault(name, function)


@row("map")
def _map(model, random, setting):
    k = random.randint(1, 9)
    text = random.choice(
        [
            f"p.map(lambda x: x + {k})",
            f"p.map(lambda x: [x]).map(lambda x: (x, {k}), 0, (0, -1)).map(sum)",
            f"p.map(lambda x: {{'n': x}}).map(lambda x: x + {k}, 'n').map(lambda row: row['n'])",
        ]
    )
    return text, model.mapped(lambda x: x + k)


@row("map that fails")
def _failing_map(model, random, setting):
    if not setting.skips:
        return None
    k = random.randint(3, 9)
    result = model.mapped(lambda x: BAD if x % k == 1 else x).but(faulty=True)
    return f"p.map(lambda x: sound(x, {k}))", result if model.indexed else result.stream()


@row("filter that fails")
def _failing_stream_stage(model, random, setting):
    if not setting.skips:
        return None
    k = random.randint(3, 9)
    text = random.choice(
        ["p.filter(lambda x: sound(x, {}) >= 0)", "p.flatmap(lambda x: [sound(x, {})])"]
    )
    return text.format(k), model.stream().without(lambda x: x % k == 1, "skipped").but(faulty=True)


@row("filter")
def _filter(model, random, setting):
    k = random.randint(2, 5)
    return f"p.filter(lambda x: x % {k} > 0)", model.stream().without(lambda x: x % k == 0)


@row("flatmap")
def _flatmap(model, random, setting):
    k = random.randint(3, 4)
    items = random.choice(["({})", "[{}]"]).format(f"x + 100 * i for i in range(x % {k})")
    result = model.stream().expanded(lambda x: [x + 100 * i for i in range(x % k)])
    return f"p.flatmap(lambda x: {items})", result


@row("map_batches")
def _map_batches(model, random, setting):
    text = f"p.map_batches(lambda xs: [x + 1 for x in xs if x % 5], {random.randint(1, 5)})"
    return text, model.stream().without(lambda x: x % 5 == 0).mapped(lambda x: x + 1)


@row("enumerate")
def _enumerate(model, random, setting):
    if not model.ordered:
        return "p.enumerate().map(lambda pair: pair[1])", model
    numbered = [x if x is BAD else x + 100 * i for i, x in enumerate(model.possible, 2)]
    return "p.enumerate(2).map(lambda pair: pair[1] + 100 * pair[0])", model.holding(numbered)


@row("shuffle")
def _shuffle(model, random, setting):
    return f"p.shuffle(buffer_size={random.choice([1, 2, 3, 5, 8, 100])})", model.shuffled()


def shard(model, setting):
    result = model.but(lanes=setting.lanes)
    text = (
        f"p.sharding_filter(lanes={setting.lanes})"
        if setting.names_lanes
        else "p.sharding_filter()"
    )
    return text, result if model.indexed else result.stream()


@row("header")
def _header(model, random, setting):
    limit = random.randint(4, max(4, model.most + 1))
    return f"p.header({limit})", model.first(limit)


@row("cycle")
def _cycle(model, random, setting):
    count = random.randint(1, 3)
    return f"p.cycle({count})", model.passes(count)


@row("cycle without end")
def _endless_cycle(model, random, setting):
    if model.least == 0:
        return None
    limit = random.randint(5, 30)
    passes = -(-limit // model.least) if model.one_sequence else limit * model.lanes
    result = model.passes(passes).read(None).first(limit)
    if model.one_sequence and not model.ordered:
        result = result.but(certain=model.certain * (limit // model.most))
    return f"p.cycle().header({limit})", result


@row("repeat")
def _repeat(model, random, setting):
    return "p.repeat(2)", model.expanded(lambda x: [x, x])


@row("sample")
def _sample(model, random, setting):
    if not (model.indexed and model.least == model.most > 0) or model.faulty or model.random:
        return None
    weights = None
    if model.ordered and any(x % 3 for x in model.possible) and random.random() < 0.7:
        weights = [x % 3 for x in model.possible]
        model = model.without(lambda x: x % 3 == 0)
    replacement = random.random() < 0.5
    count = (
        random.randint(5, 30) if replacement else random.choice([model.most, -(-model.most // 2)])
    )
    text = f"p.sample({count}, weights={weights}, replacement={replacement})"
    return text, model.passes(count if replacement else 1).some(count, count).shuffled()


@row("random_split")
def _random_split(model, random, setting):
    if model.random or model.lanes:
        return None
    parts = f"p.random_split([2, 1], {random.randrange(99)})"
    if random.random() < 0.5:
        return f"fl.Pipe.concat(*{parts})", model.read(2).unordered()
    if model.indexed:
        return f"{parts}[0]", model.some(2 * model.least // 3, -(-2 * model.most // 3))
    return f"{parts}[0]", model.some(0, model.most)


@row("batch")
@row("unbatch")
def _rebatch(model, random, setting):
    batches = f"p.batch({random.randint(1, 4)})"
    return random.choice(
        [
            (f"{batches}.unbatch()", model.stream()),
            (f"{batches}.batch(2).unbatch(-1)", model.stream()),
            (f"{batches}.shuffle(buffer_size=3).unbatch()", model.stream().shuffled()),
        ]
    )


@row("batch with drop_last")
def _whole_batches(model, random, setting):
    size, model = random.randint(2, 4), model.stream()
    text = f"p.batch({size}, drop_last=True).unbatch()"
    if model.least < model.most or not model.one_sequence:
        least = max(0, model.least - (size - 1) * max(model.lanes, 1))
        return text, model.some(least, model.most).but(dropped=None)
    rest = model.most % size
    dropped = None if model.dropped is None else model.dropped + rest
    return text, model.first(model.most - rest).but(skipped=model.skipped, dropped=dropped)


@row("collate")
def _collate(model, random, setting):
    text = f"p.batch({random.randint(1, 4)}).collate().flatmap(lambda batch: batch.tolist())"
    return text, model.stream()


def groupby_call(random, keep_key=False):
    """The text of a call, the number of keys, and the size of the largest group."""
    keys, buffer = random.randint(2, 5), random.randint(4, 12)
    size = random.choice([None, random.randint(2, 4)])
    options = f"buffer_size={buffer}" + ", keep_key=True" * keep_key
    options += f", group_size={size}, guaranteed_group_size=1" if size else ""
    return f"p.groupby(lambda x: int(x) % {keys}, {options})", keys, size or buffer


@row("groupby")
def _groupby(model, random, setting):
    return f"{groupby_call(random)[0]}.unbatch()", model.stream().unordered()


@row("batch_by")
def _batch_by(model, random, setting):
    text = f"p.batch_by(lambda x: x % {random.randint(1, 5)}, {random.randint(1, 4)}).unbatch()"
    return text, model.stream().unordered()


def bucketbatch_call(random, size, drop_last=False):
    return (
        f"p.bucketbatch({size}, {drop_last}, batch_num={random.randint(1, 3)}, "
        f"bucket_num={random.randint(1, 2)}, sort_key={random.choice(['sorted', 'sorted', None])}, "
        f"use_in_batch_shuffle={random.random() < 0.7})"
    )


@row("bucketbatch")
def _bucketbatch(model, random, setting):
    return f"{bucketbatch_call(random, random.randint(1, 3))}.unbatch()", model.stream().shuffled()


def length_of(x):
    return int(x) % 5 + 1


def token_call(model, random):
    """The text of a call, its budget of tokens, and the model of the samples in its batches."""
    budget, longest = random.randint(8, 16), random.choice([4, 5, 5])
    text = (
        f"p.max_token_bucketize({budget}, lambda x: int(x) % 5 + 1, max_len={longest}, "
        f"buffer_size={random.randint(3, 9)}, include_padding={random.random() < 0.3})"
    )
    return (
        text,
        budget,
        model.stream().without(lambda x: length_of(x) > longest, "dropped").unordered(),
    )


@row("max_token_bucketize")
def _max_token_bucketize(model, random, setting):
    text, _, result = token_call(model, random)
    return f"{text}.unbatch()", result


@row("fork")
def _fork(model, random, setting):
    if model.faulty or (model.lanes and not model.indexed) or random.random() < 0.5:
        return "fl.Pipe.concat(*p.fork(2))", model.passes(2)
    # The branches make the same random choices, so each pair is one sample twice.
    text = "fl.Pipe.zip(*p.fork(2)).map(lambda pair: pair[0] if pair[0] == pair[1] else -1)"
    return text, model.read(None)


@row("demux")
def _demux(model, random, setting):
    model = model.stream()
    odd = model.without(lambda x: x % 2 == 0)
    if random.random() < 0.4:
        return "p.demux(2, lambda x: x % 2)[1]", odd
    both = model.without(lambda x: x % 2 == 1).then(odd)
    return "fl.Pipe.concat(*p.demux(2, lambda x: x % 2))", both


@row("pack")
def _pack(model, random, setting):
    mode = random.choice(["concat", "best_fit"])
    text = (
        f"p.map(lambda x: [x + 1] * (x % 4)).pack({random.randint(2, 5)}, mode='{mode}', "
        f"buffer_size={random.randint(1, 3)}).flatmap(tokens_in)"
    )
    result = model.stream().expanded(lambda x: [x] * (x % 4))
    return text, result if mode == "concat" else result.unordered()


def _labels(model):
    """The text of the labels, where the pipe can be looked up by them."""
    if not (model.indexed and model.ordered) or model.faulty:
        return None
    classes = Counter(x % 3 for x in model.possible)
    enough = all(classes[label] >= 2 for label in range(3))
    return f"labels={[x % 3 for x in model.possible]}" if enough else None


@row("episodes")
def _episodes(model, random, setting):
    if not (labels := _labels(model)):
        return None
    count = random.randint(5, 20)
    text = f"p.episodes(2, 1, 1, {count}, {labels}).map(first_of_task)"
    return text, model.passes(count).some(count, count).shuffled()


@row("split_classes")
def _split_classes(model, random, setting):
    if not (labels := _labels(model)):
        return None
    parts = f"p.split_classes([2, 1], {random.randrange(99)}, {labels})"
    return f"fl.Pipe.concat(*{parts})", model.unordered()


@row("select_classes")
def _select_classes(model, random, setting):
    if not (labels := _labels(model)):
        return None
    return f"p.select_classes([0, 2], {labels})", model.without(lambda x: x % 3 == 1)


@row("replay")
def _replay(model, random, setting):
    old, gap = list(range(5000, 5000 + random.randint(1, 6))), random.choice([1, 3])
    if model.indexed:
        least, most = model.least // gap, model.most // gap
        possible, certain = old * -(-most // len(old)), old * (least // len(old))
    else:
        # Each lane rounds for itself, and goes through the buffer by itself.
        least, most = max(0, model.least // gap - setting.lanes), model.most // gap + setting.lanes
        possible, certain = old * most, []
    recalled = Model(possible, certain, least, most, model.indexed)
    return f"p.replay(filled_buffer({old}), {1 / (gap + 1)})", model.then(recalled).shuffled()


@row("compose")
def _compose(model, random, setting):
    model = model.stream()
    if not model.ordered:
        return "p.compose(lambda xs: (x + 1 for x in xs))", model.mapped(lambda x: x + 1)
    text = random.choice(["p.compose(accumulate)", "p.compose(RunningSum())"])
    return text, model.holding(list(accumulate(model.possible)))


@row("in_memory_cache")
def _in_memory_cache(model, random, setting):
    return None if model.random else ("p.in_memory_cache()", model.read(None))


@row("set_length")
def _set_length(model, random, setting):
    known = model.least == model.most and not model.faulty
    return (f"p.set_length({model.most})", model) if known else None


@row("prefetch")
def _prefetch(model, random, setting):
    return f"p.prefetch({random.randint(1, 4)})", model


@row("pin_memory")
def _pin_memory(model, random, setting):
    return ("p.pin_memory()", model) if random.random() < 0.3 else None


@row("fullsync")
def _fullsync(model, random, setting):
    return ("p.fullsync()", model) if setting.uneven == "drop" else None


@row("sharding_round_robin_dispatch")
def _dispatch(model, random, setting):
    return "p.sharding_round_robin_dispatch()", model


@row("concat", JOINS)
def _concat(first, second, random):
    first, second = alike(first, second)
    return random.choice(["p.concat(q)", "p + q"]), first.then(second)


@row("zip", JOINS)
def _zip(first, second, random):
    first, second = alike(first, second)
    both = first.then(second).read(None)
    if not first.indexed and (first.lanes or both.faulty):
        return None
    if both.ordered:
        pairs = zip(first.possible, second.possible, strict=False)
        sums = [BAD if BAD in pair else sum(pair) for pair in pairs]
        return "p.zip(q).map(sum)", both.holding(sums)
    if both.faulty:
        return None
    result = first.some(second.least, second.most).but(random=both.random, dropped=both.dropped)
    return "p.zip(q).map(lambda pair: pair[0])", result


def _in_turn(first, second):
    return [
        x for pair in zip_longest(first.possible, second.possible) for x in pair if x is not None
    ]


@row("mux", JOINS)
def _mux(first, second, random):
    first, second = first.stream(), second.stream()
    both, most = first.then(second).read(None), min(first.most, second.most)
    if both.ordered:
        return "p.mux(q)", both.holding(_in_turn(first, second)[: 2 * most])
    least = min(first.least, second.least) if both.one_sequence else 0
    return "p.mux(q)", first.some(least, most).then(second.some(least, most)).unordered()


@row("mux_longest", JOINS)
def _mux_longest(first, second, random):
    first, second = first.stream(), second.stream()
    both = first.then(second)
    return "p.mux_longest(q)", both.holding(_in_turn(first, second)) if both.ordered else both


@row("mix", JOINS)
def _mix(first, second, random):
    both = first.stream().then(second.stream()).shuffled()
    weights = [random.randint(1, 3), random.randint(1, 3)]
    if random.random() < 0.75:
        return f"fl.mix([p, q], {weights})", both
    return f"fl.mix([p, q], {weights}, stop='first')", both.some(0, both.most)
