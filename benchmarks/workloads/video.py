import random
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import CORES, Contender, Workload, cached, in_page_cache
from workloads import _spdl
from workloads._feedline import loader_of, settings_of
from workloads._images import FEEDLINE, MEAN, STD, TORCHVISION, epoch_of, to_float
from workloads._photos import SOURCES

VIDEOS, REPEATS = 8, 500
WIDTH, HEIGHT, RATE, LENGTH = 454, 256, 30, 300
FRAMES, STRIDE, BATCH = 16, 4, 4
SPAN = (FRAMES - 1) * STRIDE + 1


def _film(root: Path) -> None:
    """A camera with some grain sways over each photograph."""
    folder, pattern = SOURCES["mate-backgrounds"]
    if not (photos := sorted(folder.glob(pattern))):
        raise SystemExit("The corpus needs photographs: sudo apt-get install mate-backgrounds")
    filters = (
        f"scale=640:400,format=yuv420p,loop={LENGTH - 1}:1,setpts=N/{RATE}/TB,rotate=0.08*sin(2*t),"
        f"crop={WIDTH}:{HEIGHT}:93+70*sin(t):72+40*sin(1.7*t),noise=alls=8:allf=t"
    )
    for number, photo in enumerate(photos[:VIDEOS]):
        reading = ["ffmpeg", "-v", "error", "-r", str(RATE), "-i", str(photo), "-vf", filters]
        coding = ["-c:v", "libx264", "-g", "60", "-sc_threshold", "0"]
        subprocess.run([*reading, *coding, root / f"{number}.mp4"], check=True)


def paths_in(root: Path) -> list[str]:
    return sorted(map(str, root.glob("*.mp4"))) * REPEATS


def random_start() -> int:
    return random.randrange(LENGTH - SPAN + 1)


def feedline(root: Path, **options: Any) -> Iterator[int]:
    import feedline as fl
    from feedline import vision as v

    decode = fl.video.Decode(FRAMES, stride=STRIDE)
    transform = v.Compose([decode, v.RandomResizedCrop(224), v.Normalize(MEAN, STD)])
    pipe = fl.SequenceWrapper(paths_in(root)).shuffle().map(transform).batch(BATCH).collate()
    with loader_of(pipe, tensors="numpy", **options) as loader:
        for batch in loader:
            yield len(batch)


def dataloader(root: Path, seek_mode: Any = "approximate") -> Iterator[int]:
    from torchcodec.decoders import VideoDecoder
    from torchvision.transforms import v2

    paths = paths_in(root)
    transform = v2.Compose([v2.RandomResizedCrop(224), *to_float(pillow=False)])

    class Clips:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            video = VideoDecoder(paths[index], seek_mode=seek_mode, num_ffmpeg_threads=1)
            start = random_start()
            return transform(video.get_frames_in_range(start, start + SPAN, STRIDE).data), 0

    return epoch_of(Clips(), batch=BATCH)


def spdl(root: Path) -> Iterator[int]:
    import spdl.io

    spdl.io.demux_config()  # SPDL loads its library at first use, and aborts if two threads do.

    def load(path: str) -> Any:
        start = random_start()
        begin, end = max(start - 0.5, 0) / RATE, (start + SPAN - 0.5) / RATE
        crop = _spdl.random_crop_and_flip(WIDTH, HEIGHT).removesuffix(",hflip")
        chain = (
            f"trim={begin}:{end},framestep={STRIDE},{crop},"
            "scale=224:224:flags=bilinear,format=rgb24"
        )
        packets = spdl.io.demux_video(path, timestamp=(begin, end))
        return spdl.io.decode_packets(packets, filter_desc=chain)

    def collate(clips: list[Any]) -> tuple[Any, Any]:
        frames = spdl.io.to_numpy(spdl.io.convert_frames(clips)).reshape(-1, 224, 224, 3)
        batch = _spdl.normalised(frames.transpose(0, 3, 1, 2))
        return batch.reshape(len(clips), FRAMES, 3, 224, 224), clips

    return _spdl.batches(paths_in(root), load, collate, BATCH, CORES)


def decoding(root: Path, skip: bool = True) -> Iterator[int]:
    """From the key frame to the clip's last frame, in files that stay open."""
    import av

    opened: dict[tuple[int, str], Any] = {}

    def decode(path: str) -> int:
        if (key := (threading.get_ident(), path)) not in opened:
            opened[key] = av.open(path)
            opened[key].streams.video[0].thread_count = 1
        file, stream = opened[key], opened[key].streams.video[0]
        ticks, start = round(1 / (stream.time_base * RATE)), random_start()
        wanted = {number * ticks for number in range(start, start + SPAN, STRIDE)}
        file.seek(start * ticks, stream=stream)
        for packet in file.demux(stream):
            is_spare = skip and packet.pts not in wanted
            stream.codec_context.skip_frame = "NONREF" if is_spare else "DEFAULT"
            packet.decode()
            wanted.discard(packet.pts)
            if not wanted:
                break
        return 1

    with ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(decode, paths_in(root))


OURS = Contender("Feedline", feedline, imports=FEEDLINE)
TORCHCODEC = Contender("DataLoader, torchcodec", dataloader, "peers", (*TORCHVISION, "torchcodec"))
DECODING = Contender("Decoding alone", decoding, "peers", ("av",), is_limit=True)

WORKLOAD = Workload(
    "H.264, 16 frames at stride 4, RandomResizedCrop(224), normalise to float32, batches of 4",
    unit="clips",
    data=lambda: in_page_cache(cached("videos", _film)),
    contenders=[OURS, TORCHCODEC, Contender("SPDL", spdl, "peers", _spdl.SPDL), DECODING],
    variants=[*settings_of(OURS), TORCHCODEC.but(seek_mode="exact"), DECODING.but(skip=False)],
    compares_costs=True,
    seconds=3,
)
