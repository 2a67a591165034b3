"""Frames to an MP4 file, a GIF, or numbered PNG files."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tolman.core.errors import UsageError
from tolman.core.references import import_extra
from tolman.core.spaces import Array

MAX_GIF_FRAMES = 1500  # they are all held in memory
MAX_GIF_RATE = 25  # frames a second; viewers slow faster ones down
MIN_SIDE = 128  # smaller frames are enlarged, or players would blur them


def require(suffix: str) -> Any:
    """The encoder that a format needs, or a refusal."""
    if suffix.lower() not in (".mp4", ".gif", ".png", ""):
        raise UsageError(f"A video is .mp4, .gif, or .png or a folder for frames, not {suffix}.")
    return (
        import_extra("imageio_ffmpeg", "video", "MP4 video") if suffix.lower() == ".mp4" else None
    )


def _rgb(frame: Any) -> Array:
    pixels = np.atleast_3d(np.asarray(frame))
    if pixels.dtype != np.uint8:
        pixels = (pixels * (255 if pixels.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1].repeat(3, -1)
    zoom = math.ceil(MIN_SIDE / max(pixels.shape[:2]))
    return np.ascontiguousarray(pixels.repeat(zoom, 0).repeat(zoom, 1))


class Video:
    """`clip.png` becomes `clip-000000.png` and so on; a path without a suffix, a folder of them."""

    def __init__(self, path: Path) -> None:
        self.path, self.frames, self.cut = path, 0, False
        self._suffix = path.suffix.lower()
        self._ffmpeg = require(self._suffix)
        self._encoder: Any = None
        self._images: list[Image.Image] = []
        self._milliseconds = 0.0
        try:
            (path.parent if self._suffix else path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

    def add(self, frame: Any, rate: float) -> None:
        pixels = _rgb(frame)
        if self._suffix == ".mp4":
            pixels = np.pad(pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge")
            if self._encoder is None:  # the path is absolute so that it cannot pass for an option
                target, size = str(self.path.resolve()), pixels.shape[1::-1]
                self._encoder = self._ffmpeg.write_frames(
                    target, size, fps=rate, macro_block_size=2
                )
                self._encoder.send(None)
            self._encoder.send(pixels)
        elif self._suffix == ".gif":
            stride = math.ceil(rate / MAX_GIF_RATE)
            self._milliseconds, self.cut = 1000 * stride / rate, len(self._images) == MAX_GIF_FRAMES
            if self.frames % stride == 0 and not self.cut:
                self._images.append(
                    Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE)
                )
        else:
            name = f"{self.path.stem}-{self.frames:06d}.png"
            target_file = self.path.with_name(name) if self._suffix else self.path / name
            Image.fromarray(pixels).save(target_file)
        self.frames += 1

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
        if self._images:
            first, *rest = self._images
            first.save(
                self.path, save_all=True, append_images=rest, duration=self._milliseconds, loop=0
            )
