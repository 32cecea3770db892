"""Which frames make a clip, and how transforms and pipes take it."""

import pickle
import struct

import numpy as np
import pytest

import feedline as fl
from feedline import vision as v
from feedline.video import Decode, info
from support.images import draws, noise
from support.loaders import SERVICES
from support.videos import (
    VP9,
    X264,
    assert_frames,
    box,
    decoded,
    ffmpeg,
    numbers_of,
    with_child,
    write_video,
)

NORMALIZE = v.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))
TRANSFORMS = [
    v.Resize(40),
    v.CenterCrop(70),
    v.RandomCrop(33, padding=4),
    v.RandomResizedCrop(24),
    v.RandomHorizontalFlip(),
    v.RandomVerticalFlip(),
    v.Pad(3, padding_mode="reflect"),
    v.RandomRotation(30),
    v.RandomAffine(20, shear=10),
    v.ScaleJitter((50, 50)),
    v.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v.Grayscale(),
    v.RandomGrayscale(0.5),
    v.GaussianBlur(5),
    v.RandomSolarize(100),
    v.RandomErasing(1, value="random"),
    v.RandAugment(),
    v.TrivialAugmentWide(),
    v.AutoAugment(),
    v.RandomApply([v.Resize(20)]),
    v.RandomChoice([v.Resize(20), v.Grayscale(3)]),
    v.Compose([v.RandomResizedCrop(24), NORMALIZE, v.RandomErasing(1)]),
    v.Normalize(0.5, 0.5, dtype="float16", channels_last=True),
]


@pytest.mark.parametrize(
    ("decode", "numbers"),
    [
        (Decode(3, stride=4, start=9), [9, 13, 17]),
        (Decode(3, stride=4, start="center"), [19, 23, 27]),
        (Decode(5, start="uniform"), [0, 12, 24, 35, 47]),
        (Decode(1, start="uniform"), [23]),
        (Decode(2, stride=47), [0, 47]),
        (Decode(4, fps=8, start=1), [1, 4, 7, 10]),
        (Decode(4, fps=16, stride=3, start=0), [0, 4, 9, 13]),
        (Decode(5, fps=48, start=46, pad="last"), [46, 46, 47, 47, 47]),
        (Decode(3, fps=2, start="center"), [11, 23, 35]),
        (Decode(4, stride=20, pad="last"), [0, 20, 40, 47]),
        (Decode(4, stride=20, start=10, pad="loop"), [10, 30, 2, 22]),
        (Decode(4, fps=1, start=3, pad="loop"), [3, 27, 3, 27]),
        (Decode(50, start="uniform", pad="loop"), [*range(48), 0, 1]),
    ],
)
def test_the_arguments_choose_the_frames(decode, numbers, plain):
    assert numbers_of(pickle.loads(pickle.dumps(decode))(plain), plain) == numbers


def test_a_random_start_is_any_from_which_the_clip_fits(plain):
    for decode in Decode(2, stride=44), Decode(2, fps=24 / 44):
        clips = draws(decode, str(plain), 30)
        assert {tuple(numbers_of(clip, plain)) for clip in clips} == {(i, i + 44) for i in range(4)}


@pytest.mark.parametrize(("name", "codec"), [("gaps.mp4", X264), ("gaps.webm", VP9)])
def test_fps_follows_the_times_of_a_variable_rate(name, codec, tmp_path):
    gaps = "-vf select='not(between(n,4,9))' -fps_mode vfr"
    path = write_video(tmp_path / name, f"{gaps} {codec}", frames=24, rate=30)
    assert numbers_of(Decode(7, fps=15, start=1)(path), path) == [1, 3, 3, 3, 3, 5, 7]
    assert info(path)["fps"] == pytest.approx(24, rel=0.01)


CONTAINERS = {
    "copy.mp4": "",
    "copy.mkv": "",
    "live.mkv": "-live 1",
    "fragments.mp4": "-movflags frag_keyframe+dash+global_sidx",
    "copy.ts": "",
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_long_video_at_a_constant_rate_is_divided_as_by_counting(name, tmp_path):
    source = write_video(tmp_path / "a.mp4", f"{X264}:open-gop=1", 931, "32x32", "30000/1001")
    path = ffmpeg(f"-i {source} -c copy {CONTAINERS[name]}", tmp_path / name)
    for frames in 2, 5, 8, 64:
        spread = np.linspace(0, 930, frames).round().astype(int)
        assert_frames(Decode(frames, start="uniform")(path), source, spread)
    assert_frames(Decode(1, start="uniform")(path), source, [465])
    for stride in 1, 2, 101, 929, 930:
        start = (930 - stride) // 2
        assert_frames(
            Decode(2, stride=stride, start="center")(path), source, [start, start + stride]
        )
    assert_frames(Decode(2, fps=1, start="center")(path), source, [450, 480])
    for decode in Decode(932, start="uniform"), Decode(2, stride=931, start="center"):
        with pytest.raises(fl.DataError, match="has 931 frames, and the clip needs 932"):
            decode(path)


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_long_video_at_a_variable_rate_is_divided_by_time(name, tmp_path):
    slower = "-vf select='lt(n,40)+not(mod(n,4))' -fps_mode vfr"
    source = write_video(tmp_path / "a.mp4", f"{slower} {X264}", 71, "32x32", rate=4)
    times = [frame.time for frame in decoded(source)]
    path = ffmpeg(f"-i {source} -c copy {CONTAINERS[name]}", tmp_path / name)
    assert_frames(Decode(3, start="center")(path), source, [times.index(19) + i for i in range(3)])
    assert_frames(Decode(5, start="uniform")(path), source, [times.index(10 * i) for i in range(5)])
    assert_frames(Decode(71, start="uniform")(path), source, range(71))


def test_a_long_video_ends_where_its_edit_list_does(tmp_path):
    source = write_video(tmp_path / "a.mp4", frames=200, size="32x32", rate=4)
    edit = box(b"elst", struct.pack(">5i", 0, 1, 35_000, (5 + 2) * 4096, 1 << 16))
    data = with_child(source.read_bytes(), [b"moov", b"trak", b"edts"], edit)
    assert_frames(Decode(2, start="uniform")(data), source, [5, 144])
    assert_frames(Decode(2, start="center")(data), source, [74, 75])


def test_fps_tells_apart_the_frames_of_a_fast_camera(tmp_path):
    path = write_video(tmp_path / "fast.mp4", rate=2000)
    assert_frames(Decode(3, fps=500, start=1)(path), path, [1, 5, 9])


def test_info_gives_the_stated_rate_where_times_are_rounded(plain, tmp_path):
    assert info(plain) == {"frames": 48, "fps": 24, "width": 96, "height": 64}
    path = write_video(tmp_path / "ntsc.webm", VP9, frames=10, rate="30000/1001")
    assert info(path)["fps"] == pytest.approx(30000 / 1001, rel=1e-5)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        (Decode(13, stride=4), 'has 48 frames, and the clip needs 49. Give pad="last"'),
        (Decode(49, start="uniform"), "has 48 frames, and the clip needs 49"),
        (Decode(4, start=45), "needs 4 from frame 45 on"),
        (Decode(1, start=48, pad="last"), "has 48 frames, and start is 48"),
        (Decode(3, fps=1), "lasts 2.00 s, and the clip needs over 2.00 s"),
    ],
)
def test_a_video_that_is_too_short_is_an_error(decode, message, plain):
    with pytest.raises(fl.DataError, match=f"plain.mp4: the video is too short: .*{message}"):
        decode(plain)


@pytest.mark.parametrize(
    "arguments",
    [
        {"frames": 0},
        {"stride": 0},
        {"fps": 0},
        {"fps": float("nan")},
        {"start": -1},
        {"start": "middle"},
        {"stride": 2, "start": "uniform"},
        {"pad": "zeros"},
        {"max_pixels": 0},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Decode(**{"frames": 4} | arguments)


def test_a_video_may_be_given_in_any_form(plain, server):
    data, decode = plain.read_bytes(), Decode(2, start=20)
    url = server.put("plain.mp4", data)
    forms = [data, bytearray(data), np.frombuffer(data, np.uint8), str(plain), plain, url]
    forms += [{"bytes": data, "path": "gone.mp4"}, {"bytes": None, "path": str(plain)}]
    for clip in fl.SequenceWrapper(forms).map(decode):
        assert np.array_equal(clip, decode(data))
    for features in {"head", "length"}, set():
        server.features = features
        assert np.array_equal(decode(url), decode(data))
    with pytest.raises(TypeError, match="Name the video's field with input_col"):
        decode({"video": data})


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda each: type(each).__name__)
def test_all_frames_get_the_draw_of_one_image_whether_fused_or_not(transform, plain):
    decode = Decode(3, stride=5, start=4)
    clip = np.asarray(decode(plain))
    by_frame = [draws(transform, frame, 4) for frame in clip]
    expected = [np.stack(frames) for frames in zip(*by_frame, strict=True)]
    assert all(map(np.array_equal, draws(transform, clip, 4), expected))
    assert all(map(np.array_equal, draws(v.Compose([decode, transform]), str(plain), 4), expected))


def test_clips_may_be_strided_deep_or_normalised():
    clip = np.stack([noise(20, 30, seed=seed) for seed in range(3)])
    interleaved = np.ascontiguousarray(clip.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for transform, given in [
        (v.Resize(10), interleaved),
        (v.Resize(10), clip[::-1]),
        (v.Resize(10), clip.astype(np.uint16) * 257),
        (v.RandomErasing(1), clip.astype(np.float32)),
    ]:
        expected = np.stack([draws(transform, frame, 1)[0] for frame in given])
        assert np.array_equal(draws(transform, given, 1)[0], expected)


@pytest.mark.parametrize(
    ("shape", "layout"), [((8, 20, 30, 3), "T, H, W, C"), ((3, 8, 20, 30), "C, T, H, W")]
)
def test_another_order_of_a_clips_axes_is_refused(shape, layout):
    with pytest.raises(TypeError, match=rf"looks like \({layout}\)"):
        v.Resize(10)(np.zeros(shape, np.uint8))


def batches_of(pipe, service="caller"):
    with fl.DataLoader(
        pipe, reading_service=SERVICES[service](), seed=3, tensors="numpy"
    ) as loader:
        return list(loader)


def test_batches_are_the_same_under_every_service_and_without_fusion(plain):
    samples = fl.SequenceWrapper([{"video": str(plain), "label": i % 3} for i in range(6)])
    steps = [Decode(4, stride=3), v.RandomResizedCrop(24), v.RandomHorizontalFlip(), NORMALIZE]
    fused = samples.map(v.Compose(steps), "video").batch(3).collate()
    apart = samples
    for step in steps:
        apart = apart.map(step, "video").map(np.array, "video")
    expected = [batch["video"] for batch in batches_of(apart.batch(3).collate())]
    assert [each.shape for each in expected] == [(3, 4, 3, 24, 24)] * 2
    for service in "caller", "threads", "workers":
        found = [batch["video"] for batch in batches_of(fused, service)]
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("channels_last", [False, True])
def test_mixing_treats_all_frames_alike(channels_last, plain):
    transform = v.Compose([v.CenterCrop(32), v.Normalize(0.5, 0.5, channels_last=channels_last)])
    clips = [np.asarray(Decode(2, start=start)(plain)) for start in (0, 15, 30)]

    def mixed(images, mixing):
        samples = fl.SequenceWrapper([{"image": x, "label": i} for i, x in enumerate(images)])
        return batches_of(samples.map(transform, "image").batch(3).collate().map(mixing))[0]

    for mixing in v.MixUp(num_classes=3), v.CutMix(num_classes=3):
        whole, second = mixed(clips, mixing), mixed([clip[1] for clip in clips], mixing)
        assert np.array_equal(whole["image"][:, 1], second["image"])
        assert np.array_equal(whole["label"], second["label"])


def test_views_share_a_clip_that_is_decoded_before_them_and_else_draw_their_own(plain):
    videos = fl.SequenceWrapper([str(plain)] * 4)
    view = v.Compose([v.CenterCrop(32), NORMALIZE])
    shared = videos.map(v.Compose([Decode(2), v.Views([view, view])]))
    own = videos.map(v.Views([v.Compose([Decode(2), view])] * 2))
    for pipe, same in (shared, True), (own, False):
        [(first, second)] = batches_of(pipe.batch(4).collate())
        assert first.shape == second.shape == (4, 2, 3, 32, 32)
        assert np.array_equal(first, second) == same


def test_joint_moves_a_mask_for_each_frame_and_the_boxes_with_the_clip(plain):
    masks = noise(64, 96, channels=2)
    sample = {"image": str(plain), "masks": masks, "boxes": np.array([[10.0, 5, 30, 20]])}
    flip = v.Compose([Decode(2, start=3), v.RandomHorizontalFlip(1)])
    result = v.Joint(flip, masks="masks", boxes="boxes")(sample)
    assert numbers_of(result["image"][..., ::-1], plain) == [3, 4]
    assert np.array_equal(result["masks"], masks[..., ::-1])
    assert result["boxes"].tolist() == [[66, 5, 86, 20]]


def cropped_masks(masks, frames):
    """The crop empties the first of three boxes."""
    boxes = np.array([[0.0, 0, 2, 2], [8, 8, 12, 12], [6, 6, 9, 9]])
    sample = {"image": np.zeros((frames, 3, 20, 20), np.uint8), "masks": masks, "boxes": boxes}
    return v.Joint(v.CenterCrop(10), masks="masks", boxes="boxes")(sample)["masks"]


@pytest.mark.parametrize(
    ("frames", "shape", "kept"),
    [
        (4, (4,), np.s_[:]),
        (4, (3,), np.s_[1:]),
        (4, (4, 3), np.s_[:, 1:]),
        (3, (3, 1), np.s_[:]),
        (3, (1, 3), np.s_[:, 1:]),
        (3, (3, 3), np.s_[:, 1:]),
    ],
)
def test_joint_drops_the_masks_of_emptied_boxes_and_never_a_frames(frames, shape, kept):
    masks = np.random.default_rng(0).integers(1000, size=(*shape, 20, 20))
    for given in [masks, list(masks)] if frames == 4 else [masks]:
        assert np.array_equal(cropped_masks(given, frames), masks[kept][..., 5:15, 5:15])


def test_joint_refuses_masks_that_may_be_of_frames_or_of_boxes():
    masks = np.zeros((3, 20, 20), np.uint8)
    for given in masks, list(masks):
        with pytest.raises(fl.DataError, match=r"3 frames and 3 boxes.*\(T, 1, H, W\)"):
            cropped_masks(given, 3)
    with pytest.raises(fl.DataError, match=r"needs \(4, N, H, W\)"):
        cropped_masks(np.zeros((3, 4, 20, 20), np.uint8), 4)
