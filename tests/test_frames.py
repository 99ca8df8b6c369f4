import cv2
import numpy as np
import pytest
from commands import nasfcos, refusal

from nasfcos.dataset import read_image


@pytest.fixture(scope="module")
def video(scenes, tmp_path_factory):
    """Nine shots of three frames each, and its first picture."""
    first, second = (cv2.resize(read_image(path), (640, 360)) for path in sorted(scenes.rglob("*.jpg"))[:2])
    noisy = (first + np.random.default_rng(0).normal(6, 3, first.shape)).clip(0, 255).astype(np.uint8)
    visited = cv2.rectangle(first.copy(), (300, 200), (324, 214), (255, 255, 0), cv2.FILLED)  # by a distant car
    shots = [first, noisy, visited, second // 12, 255 - second // 20]
    shots += [cv2.GaussianBlur(second, (0, 0), 3), cv2.blur(second, (21, 1)), second, second]
    path = tmp_path_factory.mktemp("video") / "gate é.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 360))
    for shot in np.repeat(shots, 3, 0):
        writer.write(cv2.cvtColor(shot, cv2.COLOR_RGB2BGR))
    writer.release()
    return path, first


def test_only_sharp_well_exposed_new_frames_are_kept(video, tmp_path):
    result = nasfcos("frames", video[0], "--every", 3, "-o", tmp_path)
    assert result["dropped"] == {"exposure": 2, "blurred": 2, "similar": 2} and result["kept"] == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"gate é_{number:06d}.jpg" for number in (0, 6, 21)]
    assert abs(read_image(tmp_path / "gate é_000000.jpg").astype(int) - video[1]).mean() < 4


def test_a_reason_can_be_switched_off(video, tmp_path):
    result = nasfcos("frames", video[0], "--every", 3, "-o", tmp_path, "--keep", "similar", "--keep", "blurred")
    assert result["dropped"] == {"exposure": 2, "blurred": 0, "similar": 0} and result["kept"] == 7


def test_what_is_no_video_is_refused(tmp_path):
    assert "no video" in refusal("frames", tmp_path / "absent.mp4")
    (tmp_path / "notes.mp4").write_text("no video")
    assert "no readable" in refusal("frames", tmp_path / "notes.mp4", "-o", tmp_path / "out")
