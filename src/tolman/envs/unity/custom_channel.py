"""The base class of a user's own side channel, and the reader of its messages."""

from __future__ import annotations

import struct
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar

from tolman.core.errors import UsageError

Value = bool | int | float | str | bytes | Sequence[float]


def encode(*values: Value) -> bytes:
    """Write values as the `IncomingMessage` of ML-Agents reads them."""
    parts = []
    for given in values:
        value = given.tolist() if hasattr(given, "tolist") else given  # of NumPy or PyTorch
        if isinstance(value, bytes):
            parts.append(value)
        elif isinstance(value, bool):
            parts.append(struct.pack("<?", value))
        elif isinstance(value, int):
            parts.append(struct.pack("<i", value))
        elif isinstance(value, float):
            parts.append(struct.pack("<f", value))
        elif isinstance(value, str):
            if not value.isascii():
                raise UsageError(f"Unity reads only ASCII text, and got {value!r:.80}.")
            parts.append(struct.pack("<i", len(value)) + value.encode())
        else:
            parts.append(struct.pack(f"<i{len(value)}f", len(value), *value))
    return b"".join(parts)


class IncomingMessage:
    """A message from a side channel, to be read in the order in which C# has written it.

    Attributes:
        data: All of its bytes.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._position = 0

    def _read(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data, self._position)
        self._position += struct.calcsize(f"<{layout}")
        return values

    def read_bool(self) -> bool:
        """Read what `WriteBoolean` has written."""
        return self._read("?")[0]

    def read_int32(self) -> int:
        """Read what `WriteInt32` has written."""
        return self._read("i")[0]

    def read_float32(self) -> float:
        """Read what `WriteFloat32` has written."""
        return self._read("f")[0]

    def read_float32_list(self) -> list[float]:
        """Read what `WriteFloatList` has written."""
        return list(self._read(f"{self.read_int32()}f"))

    def read_string(self) -> str:
        """Read what `WriteString` has written."""
        return self._read(f"{self.read_int32()}s")[0].decode("ascii", "replace")


class SideChannel:
    """Exchanges messages with a `SideChannel` of your own in a Unity scene.

    Subclass it, set `channel_id`, and name the subclass in `unity.side_channels`. Each player gets
    an instance of its own, including the one that plays evaluations.

    Attributes:
        channel_id: The `ChannelId` of the C# class, as text.
    """

    channel_id: ClassVar[str | uuid.UUID]

    def on_step(self, steps: int) -> None:
        """Called before each reply to the player, which takes along whatever has been sent.

        Args:
            steps: The number of steps that the run has trained for.
        """

    def on_message(self, message: IncomingMessage) -> None:
        """Called with each message that the scene sends on this channel.

        Args:
            message: The message, with `read_bool`, `read_int32`, `read_float32`,
                `read_float32_list`, `read_string`, and its bytes as `data`.
        """

    def send(self, *values: Value) -> None:
        """Queue one message for the scene.

        Args:
            *values: Its contents, in order. A `bool`, `int`, `float`, `str` or list of floats is
                read by the matching method of C#'s `IncomingMessage`. `bytes` are sent as they are.
        """
        vars(self).setdefault("_queued", []).append(encode(*values))

    def take_queued(self) -> list[bytes]:
        """Return the messages that `send` has queued, and clear them."""
        return vars(self).pop("_queued", [])
