import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cellsense_live import webhook
from cellsense_live.core.alerts import Alert
from cellsense_live.webhook import Webhook


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status_codes.get(timeout=30))
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status_codes = queue.Queue(), queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_alert_is_posted_as_text_and_again_after_a_server_error(server):
    server.status_codes.put(500)
    server.status_codes.put(200)
    hook = Webhook(server.url, run_name="night")
    hook.send(Alert(kind="drift", message="<!channel> 5 µm", position="A1", frame=3))
    hook.close(timeout_s=30)
    first, second = server.bodies.get_nowait(), server.bodies.get_nowait()
    assert first == second
    assert first["text"] == "night, A1, frame 3: &lt;!channel&gt; 5 µm"
    assert (first["kind"], first["run"], first["frame"]) == ("drift", "night", 3)


@pytest.mark.parametrize("ends_by_closing", [True, False])
def test_repeats_are_summarised_and_delay_no_finding(server, monkeypatch, ends_by_closing):
    monkeypatch.setattr(webhook, "GROUPING_WINDOW_S", 1800 if ends_by_closing else 1)
    hook = Webhook(server.url, run_name="night")
    for number in range(1, 7):
        hook.send(Alert(kind="drift", message="Moved.", position=f"A{number}"))
    hook.send(Alert(kind="differs_from_control", message="Slower."))
    for _ in range(3):
        server.status_codes.put(200)
    if ends_by_closing:
        hook.close(timeout_s=30)
    assert {server.bodies.get(timeout=30)["message"] for _ in range(3)} == {
        "Moved.",
        "Slower.",
        "5 more times (A2, A3, A4, A5, A6): Moved.",
    }
    hook.close(timeout_s=30)


def test_a_stalled_server_does_not_block_the_sender(server, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_QUEUED_ALERTS", 2)
    hook = Webhook(server.url, run_name="night")
    hook.send(Alert(kind="drift", message="0"))
    server.bodies.get(timeout=30)
    for number in range(1, 50):
        hook.send(Alert(kind="drift", message=str(number)))
    for _ in range(3):
        server.status_codes.put(200)
    assert [server.bodies.get(timeout=30)["message"] for _ in range(2)] == ["1", "2"]
    hook.close(timeout_s=30)
    assert server.bodies.empty()
