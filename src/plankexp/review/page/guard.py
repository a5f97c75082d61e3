"""Lets only the page itself reach the server, and not other users of the computer or other websites."""

from secrets import compare_digest, token_urlsafe

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

HOST = "127.0.0.1"
HOST_NAMES = (HOST, "localhost")


class Guard:
    """Every address must carry the token. A cookie would not do, since all local ports would get it."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.hosts = [f"{name}:{port}" for name in HOST_NAMES]
        self.token = token_urlsafe()
        self.address = f"http://{self.hosts[0]}/?token={self.token}"
        self._ticket: str | None = None

    def address_for_one_use(self) -> str:
        """For starting a browser, whose command line the computer's other users can read."""
        self._ticket = token_urlsafe()
        return f"http://{self.hosts[0]}/?ticket={self._ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app_for(HTTPConnection(scope))(scope, receive, send)

    def _app_for(self, request: HTTPConnection) -> ASGIApp:
        host = request.headers.get("host")
        if host not in self.hosts:  # a website can point its own name at 127.0.0.1
            return _refusal(f"This server answers only as {self.hosts[0]}.")
        own_origin = f"http://{host}"
        if request.headers.get("origin", own_origin) != own_origin:
            return _refusal("Other websites may not use this server.")
        if _carries(request, "token", self.token):
            return self.app
        if self._ticket and _carries(request, "ticket", self._ticket):
            self._ticket = None
            return RedirectResponse(self.address)
        return _refusal("Open the address that `plankexp review` printed last, with its token.")


def _carries(request: HTTPConnection, name: str, secret: str) -> bool:
    return compare_digest(request.query_params.get(name, "").encode(), secret.encode())


def _refusal(text: str) -> ASGIApp:
    return PlainTextResponse(text, status_code=403)
