from pathlib import Path

from support.videos import write_video

for name in ("run", "swim"):
    Path("videos", name).mkdir(parents=True)
    write_video(Path("videos", name, "0.mp4"), frames=90, rate=30)


def after():
    names = globals()
    assert names["batch"]["video"].shape == (2, 16, 3, 224, 224)
    assert names["first"].shape == names["second"].shape == (8, 3, 112, 112)
    facts = names["fl"].video.info(names["videos"][0]["video"])
    assert facts == {"frames": 90, "fps": 30.0, "width": 96, "height": 64}
