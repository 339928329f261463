"""The workloads' files. They are the same in every run."""

import random
import string
from pathlib import Path

from PIL import Image

TEXTS, WORDS_IN_A_TEXT = 16, 2500
PICTURE = (1280, 960)
CLIP, FRAMES = (320, 240), 10


def _fractal(size: tuple[int, int], width: float = 1.5) -> Image.Image:
    area = (-0.75 - width, -width * 0.75, -0.75 + width, width * 0.75)
    bands = [Image.effect_mandelbrot(size, area, depth) for depth in (20, 60, 200)]
    return Image.merge("RGB", bands)


def _write_texts(folder: Path) -> None:
    draw = random.Random(1)
    words = ["".join(draw.choices(string.ascii_lowercase, k=2 + n % 9)) for n in range(2000)]
    frequencies = [1 / rank for rank in range(1, len(words) + 1)]
    folder.mkdir()
    for number in range(TEXTS):
        text = " ".join(draw.choices(words, frequencies, k=WORDS_IN_A_TEXT))
        (folder / f"{number}.txt").write_text(text)


def _write_clip(path: Path) -> None:
    with path.open("wb") as clip:
        clip.write(b"YUV4MPEG2 W%d H%d F10:1 Ip A1:1 C444\n" % CLIP)
        for number in range(FRAMES):
            planes = _fractal(CLIP, 1.5 * 0.9**number).convert("YCbCr").split()
            clip.write(b"FRAME\n" + b"".join(plane.tobytes() for plane in planes))


def write(folder: Path) -> None:
    folder.mkdir()
    _write_texts(folder / "texts")
    _write_clip(folder / "clip.y4m")
    _fractal(PICTURE).save(folder / "picture.jpg", quality=90)
    mark = _fractal((64, 48))
    mark.putalpha(128)
    mark.save(folder / "mark.png")
