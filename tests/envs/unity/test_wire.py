import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tolman
from tolman.envs.unity import messages, side_channels
from tolman.envs.unity.builds import find_executable, split_arguments
from tolman.envs.unity.custom_channel import encode
from tolman.envs.unity.messages import MalformedError
from tolman.envs.unity.parameters import SceneParameters
from tolman.envs.unity.sensors import ImageOrder, Sensor


def test_replies_have_the_bytes_of_the_official_trainer():
    greeting = messages.greeting(0, 1)
    greeting.input.start.package = "1.1.0"
    greeting.input.start.capabilities.analytics = True
    assert greeting.SerializeToString().hex() == (
        "0a0308c8011a2212201205312e352e301a05312e312e30220e08011001180120012801300138012801"
    )
    actions = {"key": "b", "value": {"actions": [{"old": [0], "continuous": [0]}]}}
    assert messages.reply(step={"behaviours": [actions]}).SerializeToString().hex() == (
        "0a0308c8011a170a150a130a0162120e0a0c0a0400000000320400000000"
    )
    time_scale = bytes.fromhex("2c3451e97e4fea11b238784f4387d1f7 08000000 02000000 0000a041")
    assert time_scale in side_channels.engine_settings(tolman.UnityConfig())


def png(image):
    Image.fromarray(np.uint8(image)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def read(**fields):
    obs = messages.new("Observation", **fields)
    return Sensor.of(obs, ImageOrder.of_package("3.0.0")).read(obs)


def test_png_channels_are_averaged_kept_or_mapped():
    one = png([[[30, 60, 120]]])
    two = png([[[1, 2, 3]]])
    assert read(shape=[1, 1, 1], compression=1, png=one).ravel().tolist() == [70]
    assert read(shape=[4, 1, 1], compression=1, png=one + two).ravel().tolist() == [30, 60, 120, 1]
    mapped = read(shape=[2, 1, 1], compression=1, png=one + two, mapping=[1, 1, -1, 0, -1, -1])
    assert mapped.ravel().tolist() == [1, 45]


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [3, 2, 2], "compression": 1, "png": png([[[0, 0, 0]]])},
        {"shape": [3, 1, 1], "compression": 1, "png": png([[[0, 0, 0]]])[:-5]},
        {"shape": [3, 1, 1], "compression": 1},
        {"shape": [6, 1, 1], "compression": 1, "png": png([[[0, 0, 0]]])},
        {"shape": [3, 100_000, 100_000]},
        {"shape": [-1]},
        {"shape": [2], "floats": {"data": b"1234"}},
    ],
)
def test_a_broken_observation_is_refused(fields):
    with pytest.raises(MalformedError):
        read(**fields)


def test_statistics_follow_their_aggregation():
    def frame(name, value, aggregation):
        return side_channels.STATISTICS + struct.pack("<ii1sfi", 13, 1, name, value, aggregation)

    statistics = side_channels.EngineStatistics()
    other = bytes(16) + struct.pack("<i", 2) + b"hi"
    frames = [frame(name, x, kind) for kind, name in enumerate([b"m", b"l", b"s"]) for x in (1, 4)]
    channels = side_channels.SideChannels(tolman.UnityConfig(), SceneParameters({}, None))
    channels.receive(other.join(frames), statistics)
    assert statistics.take() == {"unity.m": 2.5, "unity.l": 4, "unity.s": 5}
    with pytest.raises(MalformedError):
        channels.receive(frames[0][:-1], statistics)


@pytest.mark.parametrize("inside", ["Game.x86_64", "Game.exe", "Game.app/Contents/MacOS/Game"])
def test_a_build_is_found_from_its_name_or_folder(inside):
    file = Path("build", inside)
    file.parent.mkdir(parents=True)
    file.touch()
    Path("build/UnityCrashHandler64.exe").touch()
    assert find_executable("build") == find_executable("build/Game") == file


def test_a_builds_arguments_lose_their_quotes_and_on_windows_keep_their_backslashes():
    words = split_arguments(r'--log "C:\My Logs\a.txt" -n 3', backslash_escapes=False)
    assert words == ["--log", r"C:\My Logs\a.txt", "-n", "3"]
    assert split_arguments(r"--log my\ logs", backslash_escapes=True) == ["--log", "my logs"]


@pytest.mark.parametrize(
    ("package", "first_pixel"),
    [("3.0.0-exp.1", [0, 1]), ("4.0.0", [0, 1]), ("4.0.1", [0, 3]), ("10.0.0", [0, 3])],
)
def test_the_whole_version_decides_the_order_of_an_images_floats(package, first_pixel):
    floats = {"data": np.arange(6, dtype="<f4").tobytes()}
    obs = messages.new("Observation", shape=[2, 1, 3], properties=[1, 2, 2], floats=floats)
    assert Sensor.of(obs, ImageOrder.of_package(package)).read(obs)[0, 0].tolist() == first_pixel


def test_numpys_scalars_are_sent_as_pythons_are():
    numbers = np.float32(0.5), np.int64(3), np.bool_(True), np.float32([1, 2])
    assert encode(*numbers) == encode(0.5, 3, True, [1.0, 2.0])
