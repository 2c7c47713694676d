import socket

import pytest

from cellsense_api.service.app import MAX_BODY_BYTES
from cellsense_api.service.server import create_listener
from cellsense_live.core.errors import CellSenseError
from tests.serving import create_client, get_error_detail, get_json

TOKEN = "a-token-for-the-tests"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "127.0.0.1.other.example"},
        {"host": "[broken"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:9"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_unknown_host_or_foreign_origin_is_rejected(tmp_path, headers):
    client = create_client(tmp_path)
    assert get_error_detail(client.get("runs", headers=headers), 403)
    assert get_error_detail(client.post("runs/any/stop", headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8321", "LOCALHOST", "[::1]:80", "scope-pc:8321"])
def test_same_origin_request_is_accepted_for_each_known_host(tmp_path, host):
    client = create_client(tmp_path, hosts=["Scope-PC"])
    assert (
        get_json(client.get("runs", headers={"host": host, "origin": f"http://{host}"}))["total"]
        == 0
    )


def test_cross_site_navigation_opens_dashboard_with_strict_csp(tmp_path):
    response = create_client(tmp_path).get(
        "http://127.0.0.1/", headers={"sec-fetch-site": "cross-site"}
    )
    policy = response.headers["content-security-policy"]
    assert response.is_success
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_token_is_required_except_for_health(tmp_path):
    client = create_client(tmp_path, token=TOKEN)
    assert get_json(client.get("health"))["status"] == "ok"
    for headers in ({}, {"authorization": "Bearer wrong"}, {"cookie": "cellsense_session=wrong"}):
        assert "token" in get_error_detail(client.get("runs", headers=headers), 401)
    response = client.post("session", headers={"authorization": f"Bearer {TOKEN}"})
    assert TOKEN not in response.headers["set-cookie"]
    assert get_json(client.get("runs"))["items"] == []


def test_oversized_and_malformed_bodies_are_rejected(tmp_path):
    client, headers = create_client(tmp_path), {"content-type": "application/json"}
    assert (
        client.post("runs", content=b" " * (MAX_BODY_BYTES + 1), headers=headers).status_code == 413
    )
    for body in (b"[" * 100_000, b"{", b'{"name": "\\ud800", "plan": NaN}', b"\xff"):
        assert client.post("runs", content=body, headers=headers).status_code in (400, 422)
    assert "limit" in get_error_detail(client.get("runs?limit=10001"), 422)


def test_accepted_connections_have_nodelay():
    with (
        create_listener("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_port_in_use_raises_error():
    with (
        create_listener("127.0.0.1", 0) as listener,
        pytest.raises(CellSenseError, match="already in use"),
    ):
        create_listener("127.0.0.1", listener.getsockname()[1])


@pytest.mark.parametrize("token", ["", "short"])
def test_non_loopback_address_requires_strong_token(monkeypatch, token):
    monkeypatch.setenv("CELLSENSE_TOKEN", token)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("A socket was bound."))
    with pytest.raises(CellSenseError, match="CELLSENSE_TOKEN"):
        create_listener("0.0.0.0", 0)
