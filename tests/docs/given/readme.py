REPLACE = {"loader.epoch, 90": "loader.epoch, 2"}
shapes = []


def train_step(images, labels):
    shapes.append((images.shape, labels.shape))


def after():
    assert shapes == [((64, 3, 224, 224), (64,))] * 4
