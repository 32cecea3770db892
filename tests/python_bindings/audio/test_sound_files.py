"""audio.Decode gives soundfile's samples, and no bad file passes in silence."""

import pickle
import struct

import av
import numpy as np
import pytest
import soundfile
import soxr

import feedline as fl
from feedline import audio as a
from feedline.vision import Compose
from support import files
from support.images import draws
from support.loaders import run_python
from support.sounds import FORMATS, encode, read, voice
from support.videos import ffmpeg
from support.web_server import WebServer

LOSSY = ("ogg", "opus", "mp3")
KINDS = [
    *((name, None) for name in FORMATS),
    *(("WAV", kind) for kind in ("PCM_U8", "PCM_24", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM")),
    ("WAV", "MS_ADPCM"),
    ("FLAC", "PCM_24"),
    *((name, "PCM_16") for name in ("WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "NIST")),
]
PUBLIC = """bear-vbr-no-seek-table.mp3 bear-vbr-xing-header.mp3 bear.flac bear.opus bear_vorbis.ogg
libri-1088-134315-0000.wav sample_8bit.wav sample_float32.wav sample_ima_adpcm.wav sample_rf64.wav
sample_wav_format_extensible.wav sine_24le.wav"""


def decoded(file, *rest, **options):
    return np.asarray(Compose([a.Decode(**{"mono": False} | options), *rest])(file))


def assert_close(ours, theirs, tolerance):
    assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
    assert np.abs(ours - theirs).max(initial=0) <= tolerance


@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_files_have_soundfiles_samples(name):
    path = files.public(f"audio/{name}")
    expected, tolerance = read(path), 1e-5 * name.endswith(LOSSY)
    assert_close(decoded(path.read_bytes()), expected, tolerance)
    assert_close(decoded(path, mono=True), expected.mean(0, keepdims=True), tolerance + 1e-7)
    facts = [soundfile.info(path).samplerate, *expected.shape]
    assert a.info(path) == dict(zip(["sample_rate", "channels", "samples"], facts, strict=True))


@pytest.mark.parametrize(("format", "subtype"), KINDS)
@pytest.mark.parametrize("rate", [None, 22050])
def test_a_crop_has_the_bits_of_the_whole_sound(format, subtype, rate):
    file = encode(voice(90_001 if rate else 20_001, 2), format, subtype)
    whole = decoded(file, sample_rate=rate)
    if rate is None:
        assert_close(whole, read(file), 1e-5 * (format in LOSSY))
    crop = a.RandomCrop(whole.shape[1] // 9)
    fused = draws(Compose([a.Decode(rate, mono=False), crop]), file, 4)
    for ours, expected in zip(fused, draws(crop, whole, 4), strict=True):
        assert np.array_equal(ours, expected)
    assert not np.array_equal(fused[0], fused[1])


@pytest.mark.parametrize(
    ("own", "wanted", "samples"),
    [(44100, 16000, 500_003), (8000, 16000, 90_000), (11127, 16000, 120_000), (48000, 16000, 7)],
)
def test_resampling_is_soxrs_across_its_pieces(own, wanted, samples):
    sound = voice(samples, 2)
    ours = decoded(encode(sound, "WAV", "FLOAT", own), sample_rate=wanted)
    assert_close(ours, soxr.resample(sound.T, own, wanted).T, 1e-5)


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_a_cut_file_is_an_error_whatever_is_asked_of_it(format, subtype):
    file = encode(voice(30_000), format, subtype)
    sizes = [*range(0, 60, 7), *range(61, len(file), len(file) // 23), len(file) - 3]
    if format in ("ogg", "opus"):
        sizes.append(file.rindex(b"OggS"))
    for size in sizes:
        for use in decoded, a.info, lambda cut: decoded(cut, a.PadOrTrim(10)):
            with pytest.raises(fl.DataError):
                use(file[:size])


@pytest.mark.parametrize("format", ["flac", "ogg", "opus"])
def test_a_changed_byte_never_changes_the_samples_of_a_format_with_checksums(format):
    file = encode(voice(40_000), format)
    chain = Compose([a.Decode(), a.RandomCrop(9000)])
    whole, crops, refused = decoded(file), draws(chain, file, 3), 0
    for place in range(200, len(file), len(file) // 40):
        bad = file[:place] + bytes([file[place] ^ 0x10]) + file[place + 1 :]
        with pytest.raises(fl.DataError):
            decoded(bad)
        for index, crop in enumerate(crops):
            try:
                assert np.array_equal(fl.SequenceWrapper([bad] * 3).map(chain)[index], crop)
            except fl.DataError:
                refused += 1
    assert refused >= 10
    assert whole.shape == (1, 40_000)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe_is_read_to_its_end(size):
    file = encode(voice(5000, 2), "wav")
    unset = struct.pack("<I", size)
    assert np.array_equal(decoded(b"RIFF" + unset + file[8:40] + unset + file[44:]), read(file))


def test_a_flac_that_was_written_to_a_pipe_is_counted():
    file = encode(voice(30_000), "flac")
    streamed = file[:22] + bytes(20) + file[42:]
    assert np.array_equal(decoded(streamed), read(file))
    assert np.array_equal(decoded(streamed, a.PadOrTrim(99)), read(file)[:, :99])
    with pytest.raises(fl.DataError, match="max_duration"):
        decoded(streamed, max_duration=1)
    with pytest.raises(fl.DataError):
        decoded(streamed[:-1000])


def test_an_empty_sound_has_no_samples():
    assert decoded(encode(voice(0, 2), "wav"), sample_rate=8000).shape == (2, 0)


def test_an_mp3_has_the_length_of_its_frames(capfd):
    file = encode(voice(40_000), "mp3")
    whole, count = decoded(file), file.index(b"Xing") + 8
    for lie in 3, 100_000:
        lying = file[:count] + struct.pack(">I", lie) + file[count + 4 :]
        assert 40_000 <= a.info(lying)["samples"] == decoded(lying).shape[1] <= 43_000
    bare = file[file.index(file[:2], count) :]
    assert 40_000 <= a.info(bare)["samples"] == decoded(bare).shape[1] <= 43_000
    tag = b"ID3\3\0\0\0\0\0\x10" + bytes(16)
    assert np.array_equal(decoded(tag + file + b"TAG" + bytes(125)), whole)
    assert 80_000 <= decoded(file + b"TAG" + bytes(125) + tag + file).shape[1] <= 86_000
    for bad in bare[:-5], file[:2000] + bytes(900) + file[2900:]:
        with pytest.raises(fl.DataError, match="MP3"):
            decoded(bad)
    assert capfd.readouterr().err == ""


def test_ogg_streams_in_a_chain_are_not_cut_to_the_first():
    with pytest.raises(fl.DataError, match="chains several"):
        decoded(encode(voice(900), "ogg") + encode(voice(900), "ogg"))


def test_an_ogg_that_needs_ffmpeg_is_checked_too(tmp_path):
    source = files.write(tmp_path / "a.wav", encode(voice(90_000), "wav"))
    file = ffmpeg(f"-i {source} -c:a flac", tmp_path / "a.oga").read_bytes()
    assert np.array_equal(decoded(file), read(source))
    with pytest.raises(fl.DataError, match="cut short"):
        decoded(file[:-5000])


def test_limits_go_by_the_header():
    file = encode(voice(32_000, 2), "flac")
    assert decoded(file, max_duration=2, max_samples=64_000).shape == (2, 32_000)
    for limit in {"max_duration": 1.9}, {"max_samples": 63_999}:
        with pytest.raises(fl.DataError, match=next(iter(limit))):
            decoded(file, a.PadOrTrim(5), **limit)
    with pytest.raises(fl.DataError, match="max_duration is 7200"):
        decoded(file[:22] + b"\xff\xff\xff\xff" + file[26:])
    with pytest.raises(fl.DataError, match="too far"):
        decoded(encode(voice(9), "wav", rate=2), sample_rate=16000)


def test_every_form_of_a_file_is_taken_and_named(tmp_path):
    file = encode(voice(3000), "flac")
    path = files.write(tmp_path / "a.wav", file)
    decode = pickle.loads(pickle.dumps(a.Decode()))
    forms = [bytearray(file), np.frombuffer(file, np.uint8), path, str(path)]
    forms += [{"bytes": file, "path": "elsewhere"}, {"bytes": None, "path": str(path)}]
    for result in [*map(decode, forms), *fl.SequenceWrapper(forms).map(decode)]:
        assert np.array_equal(result, read(file))
    path.write_bytes(file[:-9])
    for bad in path, {"bytes": file[:-9], "path": "a.wav"}, tmp_path / "no" / "a.wav":
        with pytest.raises(fl.DataError, match=r"a\.wav"):
            decode(bad)
    with pytest.raises(TypeError, match="input_col"):
        decode({"audio": file})
    with pytest.raises(fl.DataError, match="no sound file"):
        decode(np.random.default_rng(0).bytes(50_000))


@pytest.mark.parametrize("name", ["audio/bbb_1ch_8kHz_aac_lc.m4a", "video/sample_fragmented.mp4"])
def test_aac_has_pyavs_samples(name):
    path = files.public(name)
    with av.open(str(path)) as file:
        expected = np.hstack([frame.to_ndarray() for frame in file.decode(audio=0)])
    ours = decoded(path)
    assert expected.shape[1] - 1024 < ours.shape[1] == a.info(path)["samples"]
    assert_close(ours, expected[:, : ours.shape[1]], 1e-5)
    crop = a.RandomCrop(999)
    fused = draws(Compose([a.Decode(16000), crop]), path.read_bytes(), 3)
    assert np.array_equal(fused, draws(crop, decoded(path, sample_rate=16000, mono=True), 3))
    with pytest.raises(fl.DataError):
        decoded(path.read_bytes()[:-3000])


@pytest.mark.parametrize("extension", ["aac", "ac3", "eac3"])
def test_a_raw_stream_that_is_cut_inside_a_frame_is_an_error(extension, tmp_path):
    source = files.write(tmp_path / "a.wav", encode(voice(24000), "wav", rate=48000))
    path = ffmpeg(f"-i {source}", tmp_path / f"a.{extension}")
    with av.open(str(path)) as file:
        packets = [(packet.pos, packet.size) for packet in file.demux() if packet.size]
    whole, (start, size) = path.read_bytes(), packets[-1]
    assert decoded(whole).shape[1] > decoded(whole[:start]).shape[1] > 20000
    for kept in (20, size // 2, size - 9):
        for use in (decoded, a.info):
            with pytest.raises(fl.DataError, match="damaged"):
                use(whole[: start + kept])


@pytest.mark.parametrize("extension", ["ac3", "eac3"])
def test_a_changed_bit_in_ac3_is_an_error(extension, tmp_path):
    source = files.write(tmp_path / "a.wav", encode(voice(24000), "wav", rate=48000))
    data = bytearray(ffmpeg(f"-i {source}", tmp_path / f"a.{extension}").read_bytes())
    data[len(data) // 2 + 100] ^= 1
    with pytest.raises(fl.DataError, match="damaged"):
        decoded(bytes(data))


@pytest.mark.parametrize("rate", [16000, 48000])
def test_opus_in_webm_ends_where_its_recording_does(rate, tmp_path):
    source = files.write(tmp_path / "a.wav", encode(voice(rate), "wav", rate=rate))
    path = ffmpeg(f"-i {source} -c:a libopus", tmp_path / "a.webm")
    assert a.info(path)["samples"] == decoded(path).shape[1] == 48000


def test_a_long_track_is_mixed_as_it_is_decoded(tmp_path):
    """Its eight channels would take 128 MB, and their mean takes 16."""
    path = ffmpeg("-f lavfi -i anullsrc=r=8000:cl=7.1 -t 500 -c:a flac", tmp_path / "long.mka")
    program = f"""
        from feedline import audio
        import numpy
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        file = numpy.fromfile({str(path)!r}, "uint8")  # Bytes would import torch.
        audio.info(file)
        before = peak()
        assert audio.Decode()(file).shape == (1, 4_000_000)
        assert peak() - before < 64_000, peak() - before
    """
    done = run_python(program)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_a_crop_from_a_server_reads_a_part_of_the_file(format):
    file = encode(voice(3_000_000), format)
    with WebServer() as server:
        url = server.put("long", file)
        assert np.array_equal(decoded(url, a.PadOrTrim(999)), read(file)[:, :999])
        assert server.bytes_sent() < len(file) / 3
        with pytest.raises(fl.DataError, match=r"(?s)(?=.*/half).*cut short"):
            decoded(server.put("half", file[: len(file) // 2]), a.PadOrTrim(999))


def test_soundfiles_own_libsndfile_changes_no_bit(tmp_path):
    path = files.write(tmp_path / "a.ogg", encode(voice(9000, 2), "ogg"))
    digests = set()
    for first in "numpy", "soundfile":
        program = f"""
            import {first}, hashlib, numpy
            from feedline import audio
            sound = audio.Decode()(numpy.fromfile({str(path)!r}, "uint8"))
            print(hashlib.sha256(sound).hexdigest())
        """
        done = run_python(program)
        assert done.returncode == 0, done.stderr
        digests.add(done.stdout)
    assert len(digests) == 1
