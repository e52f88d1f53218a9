"""Authenticates requests to the console.

1. `Host` must be the console's own loopback address, which prevents DNS rebinding.
2. The link works once. It is exchanged for two secrets: the root path of every page, and a cookie.
3. A page needs both. Browsers share cookies between the ports of a host, so the cookie alone grants no
   access; and it is scoped to the root path, which no other site learns. The URL alone grants no access.
4. Any request but a GET must come from the console's own origin, port included.
"""

from hmac import compare_digest
from secrets import token_urlsafe

from aiohttp import web

LOOPBACK_ADDRESS = "127.0.0.1"
COOKIE_NAME = "otw-chat-console"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    # With `no-referrer`, a browser would also send `Origin: null` for the console's own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NEW_LINK_HINT = "Stop `otw-chat console` and run it again for a new link."


class AccessDeniedError(Exception):
    """A request failed authentication. The client sees the message, so it must contain neither secret."""


class ConsoleAuthenticator:
    def __init__(self, port: int) -> None:
        self._allowed_hosts = [
            f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK_ADDRESS, "localhost")
        ]
        self._link_key = token_urlsafe(24)
        self._session_cookie = token_urlsafe(32)
        self._is_link_used = False
        self.root_path = f"/{token_urlsafe(16)}"
        self.link = f"http://{self._allowed_hosts[0]}/open/{self._link_key}"

    def require_host(self, request: web.Request) -> None:
        if request.headers.get("Host", "").lower() not in self._allowed_hosts:
            raise AccessDeniedError(
                f"The console answers only at `{self._allowed_hosts[0]}`. In a tunnel, keep the same port."
            )

    def redeem_link(self, request: web.Request) -> web.Response:
        """Return a redirect to the root path that sets the session cookie, and invalidate the link."""
        if "Sec-Purpose" in request.headers:  # A prefetch must not invalidate the link.
            raise AccessDeniedError("Open the link yourself.")
        if not _is_same_secret(request.match_info["key"], self._link_key):
            raise AccessDeniedError(
                "That is not this console's link. Copy it again from the terminal, whole."
            )
        if self._is_link_used:
            raise AccessDeniedError(f"This link has been used, and it works only once. {_NEW_LINK_HINT}")
        self._is_link_used = True
        response = web.Response(status=303, headers={"Location": f"{self.root_path}/"})
        # A Strict cookie would be withheld when the link is followed from a file or a web terminal.
        response.set_cookie(
            COOKIE_NAME, self._session_cookie, path=self.root_path, httponly=True, samesite="Lax"
        )
        return response

    def require_session(self, request: web.Request) -> None:
        root_path = "/" + request.path.removeprefix("/").partition("/")[0]
        has_root_path = _is_same_secret(root_path, self.root_path)
        has_cookie = _is_same_secret(request.cookies.get(COOKIE_NAME, ""), self._session_cookie)
        if not (has_root_path and has_cookie):
            raise AccessDeniedError(
                f"The console opens through the link in its terminal. Used it already? {_NEW_LINK_HINT}"
            )
        if request.method != "GET" and request.headers.get("Origin") != f"http://{request.host.lower()}":
            raise AccessDeniedError(
                "That request did not come from the console's own page, so nothing was changed."
            )


def _is_same_secret(candidate: str, secret: str) -> bool:
    return candidate.isascii() and compare_digest(candidate, secret)
