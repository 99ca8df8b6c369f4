"""The predict command on streams and cameras."""

import json
import signal
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import count
from pathlib import Path

import av
import cv2
import pytest
from media import WhiteFinder, contents, entries, film, scene
from PIL import Image

from nasfcos.common.errors import UserError
from nasfcos.inference.prediction import predict_source


class Camera(BaseHTTPRequestHandler):
    """An endless stream of JPEG frames at /live, and the server's `video` at /clip.ts."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if not self.path.startswith(("/live", "/clip.ts")):
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        if self.path.startswith("/clip.ts"):
            self.wfile.write(self.server.video.read_bytes())
            return
        with suppress(ConnectionError):
            for number in count():
                Image.fromarray(scene(2 * number % 64)).save(file := BytesIO(), "JPEG", quality=95)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
                self.wfile.write(head.encode() + file.getvalue() + b"\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.requests, server.address = [], f"127.0.0.1:{server.server_port}"
        server.video = film(tmp_path / "clip.ts", codec="libx264")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_results_arrive_while_a_stream_runs_and_ctrl_c_keeps_them(server):
    lines = Path("predictions/stream/predictions.jsonl")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

    class Watching(WhiteFinder):
        def detect(self, images, floor=0):
            if len(self.batches) == 20:
                self.arrived = len(lines.read_text().splitlines())
                signal.raise_signal(signal.SIGINT)
            return super().detect(images, floor)

    result = predict_source(detector := Watching(), f"http://{server.address}/live")
    assert detector.arrived >= 19 and result["images"] == 20 and not result["unreadable"]
    assert [entry["detections"][0]["box"][0] for entry in entries(result)] == list(range(0, 40, 2))
    assert list(map(json.loads, lines.read_text().splitlines())) == entries(result)
    with av.open("predictions/stream/stream.detections.mp4") as video:
        assert len(list(video.decode())) == 20


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("nasfcos.inference.video.PATIENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="nothing arrived"):
        predict_source(WhiteFinder(), f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_a_second_recording_keeps_the_first(server):
    results = [predict_source(WhiteFinder(), f"http://{server.address}/clip.ts", Path("out")) for _ in range(2)]
    assert [len(entries(result)) for result in results] == [30, 30] and len(contents(Path("out"))) == 6


def test_a_password_is_neither_shown_nor_stored(server, caplog):
    caplog.set_level("INFO")
    result = predict_source(WhiteFinder(), f"http://me:secret@{server.address}/clip.ts?key=secret")
    with pytest.raises(UserError, match="404") as refusal:
        predict_source(WhiteFinder(), f"http://me:secret@{server.address}/absent?key=secret")
    stored = [(path, path.is_file() and path.read_bytes()) for path in Path("predictions").rglob("*")]
    assert "secret" not in f"{result} {refusal.value} {caplog.text} {stored}"


@pytest.mark.parametrize(
    "name, text",
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\nhttp://{}/clip.ts\n#EXT-X-ENDLIST\n"),
        ("list.mp4", "ffconcat version 1.0\nfile 'http://{}/clip.ts'\n"),
    ],
)
def test_a_local_file_opens_no_network_address(name, text, server):
    Path(name).write_text(text.format(server.address))
    with pytest.raises(UserError, match="no readable"):
        predict_source(WhiteFinder(), name)
    assert not server.requests


def test_a_camera_by_its_number(tmp_path, monkeypatch):
    devices, capture = {2: film(tmp_path / "camera.avi", 3)}, cv2.VideoCapture
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda index: capture(str(devices[index])) if index in devices else capture()
    )
    result = predict_source(WhiteFinder(), "2", predictions=tmp_path)
    assert [entry["detections"][0]["score"] for entry in entries(result)] == pytest.approx([0.8] * 3, abs=0.03)
    assert Path(result["predictions"]).parent.name == "camera-2" and "stopped" in result["unreadable"][0]
    with pytest.raises(UserError, match="Camera 5 cannot be opened"):
        predict_source(WhiteFinder(), "5")
