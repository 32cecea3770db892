"""What the random pipes may use. Switch one off to run them against a build that lacks it."""

#: IterableWrapper(sharded=True).
SHARDED_ITERABLES = False
#: A pipe that ends in groupby or max_token_bucketize, under uneven="balance".
BALANCED_GROUPS = False
#: DataLoader(memory_limit=).
MEMORY_LIMIT = False
