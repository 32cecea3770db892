"""Names records, and reads a pipe with its origins."""

import feedline as fl
from support.loaders import flat, plain


def name(record, file=None, source=None, **more):
    return {"source": source, "file": file, "record": record, **more}


def traced(pipe, **options):
    """Each sample of the pipe's batches, with its origins."""
    with fl.DataLoader(pipe, tensors="numpy", **options) as loader:
        return flat(zip(plain(batch), loader.origins(), strict=True) for batch in loader)


def records(origins):
    return [origin["record"] for origin in origins]
