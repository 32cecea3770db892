"""Small generated datasets of JPEG images."""

import json

from PIL import Image

from support import files, images


def jpeg(seed):
    return images.encode(images.to_pillow(images.noise(24, 32, seed=seed)), "JPEG")


def write_shards(folder, name, count):
    """`name-000.tar` and so on, with one sample each."""
    for n in range(count):
        members = [(f"{n}.jpg", jpeg(n)), (f"{n}.cls", b"%d" % (n % 10))]
        files.write(folder / f"{name}-{n:03}.tar", files.tar(members))


def write_photos(folder, classes, each):
    for n in range(classes * each):
        files.write(folder / f"class{n // each}" / f"{n}.jpg", jpeg(n))
    return folder


def write_coco(folder, count):
    """Image n has n % 3 objects, which its mask shows too."""
    entries, annotations = [], []
    for n in range(count):
        mask = Image.new("L", (32, 24))
        for label in range(1, n % 3 + 1):
            left, top, side = 6 * label, 4 * label, 12
            mask.paste(label, (left, top, left + side, top + side))
            annotations.append(
                {"image_id": n, "bbox": [left, top, side, side], "category_id": label}
            )
        entries.append({"id": n, "file_name": f"{n}.jpg"})
        files.write(folder / "images" / f"{n}.jpg", jpeg(n))
        files.write(folder / "masks" / f"{n}.png", images.encode(mask, "PNG"))
    files.write(
        folder / "instances.json",
        json.dumps({"images": entries, "annotations": annotations}).encode(),
    )


def write_captions(folder, count):
    """Two shards like img2dataset's, with images of three shapes in two formats."""
    for shard in range(2):
        members = []
        for n in range(shard, count, 2):
            height, width = [(20, 36), (30, 31), (40, 22)][n % 3]
            extension, format = ("png", "PNG") if n % 5 == 0 else ("jpg", "JPEG")
            image = images.encode(images.to_pillow(images.noise(height, width, seed=n)), format)
            size = json.dumps({"width": width, "height": height}).encode()
            members += [(f"{n}.{extension}", image), (f"{n}.txt", b"noise"), (f"{n}.json", size)]
        files.write(folder / f"{shard:05}.tar", files.tar(members))
