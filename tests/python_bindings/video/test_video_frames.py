"""A clip's frames are those that PyAV decodes from the start."""

import struct

import numpy as np
import pytest

import feedline as fl
from feedline.video import Decode, info
from support.images import distance
from support.videos import (
    VP9,
    X264,
    X265,
    assert_frames,
    box,
    decoded,
    ffmpeg,
    numbers_of,
    public,
    rgb,
    with_child,
    with_matrix,
    write_video,
)

PUBLIC = [
    "bbb_642x642_768kbps_30fps_vp9.webm",
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4",
    "bbb_800x640_768kbps_30fps_avc_pyramid_3b.mp4",
    "bear-vp9-odd-dimensions.webm",
    "h265_bframes.mp4",
    "iibbibb_editlist_videoonly.mp4",
    "sample_android_slow_motion.mp4",
    "sample_av1.mp4",
    "sample_fragmented.mp4",
]
VARIABLE = "-vf select='not(between(n,9,20))*not(eq(mod(n,7),3))' -fps_mode vfr"
MADE = {
    "b-frames.mp4": X264,
    "open-gop.mp4": f"{X264}:open-gop=1",
    "open-gop.mkv": f"{X264}:open-gop=1",
    "intra-refresh.mp4": "-c:v libx264 -g 12 -bf 0 -x264-params intra-refresh=1",
    "interlaced.mp4": f"{X264}:interlaced=1",
    "late.mp4": f"{X264} -output_ts_offset 10",
    "with-sound.mp4": f"-f lavfi -i sine=d=2 {X264}",
    "late.mkv": f"{X264} -output_ts_offset 10",
    "negative-offsets.mp4": f"{X264} -movflags negative_cts_offsets",
    "variable.mp4": f"{VARIABLE} {X264}",
    "variable.webm": f"{VARIABLE} {VP9}",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "fragments-after-samples.mp4": f"{X264} -movflags frag_keyframe",
    "fragments-with-index.mp4": f"{X264} -movflags frag_keyframe+dash+global_sidx",
    "fragments-with-indexes.mp4": f"{X264} -movflags frag_keyframe+dash",
    "no-cues.mkv": f"{X264} -live 1",
    "no-cues.webm": f"{VP9} -live 1",
    "hevc.mp4": X265,
    "hevc.mkv": X265,
    "hevc-layers.mp4": f"{X265}:temporal-layers=1",
    "hevc-10-bits.mp4": f"{X265} -pix_fmt yuv420p10le",
    "vp9.mp4": VP9,
    "vp8.webm": "-c:v libvpx -g 12 -cpu-used 8",
    "av1.webm": "-c:v libaom-av1 -g 12 -cpu-used 8 -usage realtime",
    "mpeg4.mp4": "-c:v mpeg4 -g 12 -bf 2 -flags bitexact",
    "mpeg4.avi": "-c:v mpeg4 -g 12 -bf 2 -flags bitexact",
    "h264.ts": X264,
}


def assert_exact_from_every_start(path):
    count = len(decoded(path))
    assert info(path)["frames"] == count
    whole = Decode(count, start=0)(path.read_bytes())
    assert_frames(whole, path, range(count))
    for start in range(count):
        frames = min(3, (count - 1 - start) // 5 + 1)
        clip = Decode(frames, stride=5, start=start)(path)
        assert np.array_equal(clip, whole[start::5][:frames]), start


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_give_pyavs_frames(name):
    path = public(name)
    frames = decoded(path)
    facts = {"frames": len(frames), "width": frames[0].width, "height": frames[0].height}
    assert info(path).items() >= facts.items()
    last = len(frames) - 1
    assert_frames(Decode(3, start="uniform")(path), path, [0, round(last / 2), last])
    clip = Decode(2, stride=3, start=last - 5)(path.read_bytes())
    assert_frames(clip, path, [last - 5, last - 2])
    theirs = frames[last - 5].to_ndarray(format="rgb24").transpose(2, 0, 1)
    assert np.abs(np.asarray(clip[0], int) - theirs).mean() < 2


@pytest.mark.parametrize("name", MADE)
def test_every_start_gives_the_frames_of_a_full_decode(name, tmp_path):
    assert_exact_from_every_start(write_video(tmp_path / name, MADE[name]))


@pytest.mark.parametrize("codec", [f"{X264}:open-gop=1", X265], ids=["h264", "hevc"])
@pytest.mark.parametrize(
    ("cut", "name"),
    [
        ("-ss 0.7 -t 0.9 -i {}", "edit-list.mp4"),
        ("-ss 0.7 -i {} -avoid_negative_ts make_zero", "lost-frames.mp4"),
        ("-ss 0.7 -i {}", "lost-frames.mkv"),
    ],
)
def test_a_part_that_was_copied_out_of_a_video_is_exact(codec, cut, name, tmp_path):
    source = write_video(tmp_path / "source.mp4", codec)
    assert_exact_from_every_start(ffmpeg(f"{cut.format(source)} -c copy", tmp_path / name))


@pytest.mark.parametrize("parts", [[(5, 9), (30, 12)], [(26, 12), (2, 15)], [(0, 12), (24, 12)]])
def test_an_edit_list_of_several_parts_is_followed(parts, plain, tmp_path):
    edits = [struct.pack(">iii", n * 1000 // 24, (first + 2) * 512, 1 << 16) for first, n in parts]
    edit_list = box(b"elst", struct.pack(">ii", 0, len(edits)) + b"".join(edits))
    path = tmp_path / "edited.mp4"
    path.write_bytes(with_child(plain.read_bytes(), [b"moov", b"trak", b"edts"], edit_list))
    assert_exact_from_every_start(path)
    shown = [number for first, count in parts for number in range(first, first + count)]
    assert numbers_of(Decode(len(shown), start=0)(path), plain) == shown


@pytest.mark.parametrize("codec", [X264, X265], ids=["h264", "hevc"])
@pytest.mark.parametrize("table", [b"ctts", b"stss"])
def test_a_file_without_times_of_showing_or_marks_of_key_frames_is_exact(codec, table, tmp_path):
    path = write_video(tmp_path / "source.mp4", f"{codec} -use_editlist 0")
    (tmp_path / "bare.mp4").write_bytes(path.read_bytes().replace(table, b"free"))
    for start in range(0, 43, 2):
        clip = Decode(2, stride=5, start=start)(tmp_path / "bare.mp4")
        assert_frames(clip, path, [start, start + 5])


@pytest.mark.parametrize(
    "options",
    [
        "-colorspace bt709",
        "-colorspace bt2020nc -pix_fmt yuv420p10le",
        "-colorspace bt709 -color_range pc -pix_fmt yuv444p",
        "-pix_fmt yuvj422p",
    ],
)
def test_range_and_matrix_are_applied(options, tmp_path):
    path = write_video(tmp_path / "colors.mp4", f"{X264} {options}", frames=2)
    assert_frames(Decode(2)(path), path, [0, 1])


@pytest.mark.parametrize(
    "options",
    ["-c:v libx264rgb -qp 0", "-c:v png", "-c:v ffv1 -pix_fmt gray"],
)
def test_videos_that_are_not_yuv_keep_their_levels(options, tmp_path):
    path = write_video(tmp_path / "levels.mkv", options, frames=2)
    theirs = decoded(path)[1].to_ndarray(format="rgb24").transpose(2, 0, 1)
    assert distance(Decode(1, start=1)(path)[0], theirs) == 0


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_reflection_are_applied(turns, mirrored, plain):
    matrix = np.linalg.matrix_power([[0, 1], [-1, 0]], turns) @ np.diag([-1 if mirrored else 1, 1])
    data = with_matrix(plain.read_bytes(), *map(int, matrix.flat))
    expected = np.rot90(np.asarray(Decode(2, start=7)(plain)), -turns, (2, 3))
    expected = expected[..., ::-1] if mirrored else expected
    assert np.array_equal(Decode(2, start=7)(data), expected)
    assert (info(data)["height"], info(data)["width"]) == expected.shape[2:]
    crop = fl.vision.Pad([-3, -5, -10, -8])
    fused = fl.vision.Compose([Decode(2, start=7), crop])
    assert np.array_equal(fused(data), expected[:, :, 5:-8, 3:-10])


def test_a_phones_mirrored_video_stands_as_the_ffmpeg_command_shows_it(tmp_path):
    path = public("sample_rotate_and_reflect.mp4")
    upright = ffmpeg(f"-i {path} -frames:v 1 -c:v ffv1", tmp_path / "upright.mkv")
    assert distance(Decode(1, start=0)(path)[0], rgb(decoded(upright)[0])) <= 1


def test_frames_of_another_size_get_that_of_the_clips_first(tmp_path):
    parts = [write_video(tmp_path / f"{s}.ivf", VP9, frames=12, size=s) for s in ("96x64", "48x32")]
    (tmp_path / "list").write_text("".join(f"file '{part}'\n" for part in parts))
    path = ffmpeg(f"-f concat -safe 0 -i {tmp_path / 'list'} -c copy", tmp_path / "call.webm")
    clip = Decode(2, start=11)(path)
    assert np.array_equal(clip[1], fl.vision.Resize((64, 96))(Decode(1, start=0)(parts[1])[0]))
