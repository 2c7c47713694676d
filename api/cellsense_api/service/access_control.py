"""Access control: host, origin and token checks, and the security headers of every response."""

import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellsense_api.service.errors import build_error_response

SESSION_COOKIE = "cellsense_session"

_UNAUTHENTICATED_PATH = "/api/v1/health"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; "
    # The SHA-256 of the empty string, for the empty style element in index.html.
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def derive_session_key(token: str) -> str:
    """Return the cookie value that a browser stores instead of `token`."""
    return hmac.new(token.encode(), b"browser", "sha256").hexdigest()


class AccessControlMiddleware:
    """ASGI middleware that rejects unknown hosts, other origins and unauthenticated requests.

    Parameters
    ----------
    app
        The wrapped application.
    token
        The bearer token that API requests must send, or None for no authentication.
    hosts
        The accepted host names besides `localhost`.
    """

    def __init__(self, app: ASGIApp, *, token: str | None, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token
        self._host_names = frozenset({"localhost", *(host.lower() for host in hosts)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message["headers"], *_SECURITY_HEADERS]
                if all(name != b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-cache"))
                message["headers"] = headers
            await send(message)

        rejection = self._check_request(scope) if scope["type"] == "http" else None
        handler = self._app if rejection is None else rejection
        await handler(scope, receive, send_with_security_headers)

    def _check_request(self, scope: Scope) -> Response | None:
        """Return the error response for a request that is not allowed, else None."""
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "").lower()
        if not _is_allowed_host(host, self._host_names, allow_any_address=self._token is not None):
            return build_error_response(
                403, "The host name in the Host header is unknown. Add it to CELLSENSE_HOSTS."
            )
        origin, is_api = headers.get("origin"), path.startswith("/api/")
        is_cross_site = is_api and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_cross_origin = origin and origin.lower() not in (f"http://{host}", f"https://{host}")
        if is_cross_site or is_cross_origin:
            return build_error_response(
                403, "Requests from other web origins are rejected. Open the dashboard directly."
            )
        if is_api and path != _UNAUTHENTICATED_PATH and not self._is_authenticated(headers):
            return build_error_response(
                401, "Send the service's token, as `Authorization: Bearer TOKEN`."
            )
        return None

    def _is_authenticated(self, headers: Headers) -> bool:
        if self._token is None:
            return True
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(credentials.strip().encode(), self._token.encode())
        session_key = cookie_parser(headers.get("cookie", "")).get(SESSION_COOKIE, "")
        return hmac.compare_digest(session_key.encode(), derive_session_key(self._token).encode())


@lru_cache(maxsize=64)
def _is_allowed_host(host: str, host_names: frozenset[str], *, allow_any_address: bool) -> bool:
    """Check a Host header. DNS rebinding needs a host name, so an IP address cannot be used."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in host_names or ipaddress.ip_address(name).is_loopback or allow_any_address
    except ValueError:
        return False
