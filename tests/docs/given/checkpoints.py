def after():
    """The last checkpoint is from inside epoch 2, whose rest the page gives up."""
    state = globals()["loader"].state_dict()
    assert (state["seed"], state["epoch"], state["samples"]) == (7, 3, 0)
