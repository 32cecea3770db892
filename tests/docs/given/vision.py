def after():
    for name in ("pipe", "validation"):
        assert next(iter(globals()[name]))["image"].shape == (48, 3, 224, 224)
