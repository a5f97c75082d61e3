"""`plankexp review` as a function: the page's addresses, and the server's start and end."""

import secrets
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from plankexp._utils.files import printable
from plankexp._utils.progress import console
from plankexp.errors import InputError
from plankexp.review.page.actions import photo_with
from plankexp.review.page.api import CALLS
from plankexp.review.page.guard import HOST, Guard
from plankexp.review.page.results import offered_files
from plankexp.review.page.session import Session
from plankexp.review.page.tasks import as_sentence
from plankexp.review.page.workbench import Workbench
from plankexp.review.publishing import REPORT, is_current

CLOSING_SECONDS = 2  # that open requests get when the server is stopped
PAGE_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# A file of the results may show itself, but it cannot send anything, and so cannot use the token.
FILE_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:"
)
PRIVATE = {"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

_REQUEST_TYPES = {name: TypeAdapter(request_type) for name, (request_type, _) in CALLS.items()}


def review(folder: Path | str, port: int = 0, browser: bool = True) -> None:
    """Serve the page until Ctrl+C, and then bring the tables up to date. Port 0 stands for any free one."""
    server = ReviewServer(Path(folder), port)
    print(server.address, flush=True)
    console.print("Open this address in your browser. Press Ctrl+C here when you have finished.")
    if browser:
        Thread(target=webbrowser.open, args=[server.guard.address_for_one_use()], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    server.finish()


class ReviewServer:
    """It listens from the moment that it is made."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        self.bench = Workbench(Session(folder))
        try:
            self.socket = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"cannot use port {port}; choose another, or leave --port out") from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small answer waits 40 ms
        self.guard = Guard(_application(self.bench), self.socket.getsockname()[1])
        self.address = self.guard.address
        config = uvicorn.Config(
            self.guard,
            lifespan="off",
            ws="none",
            log_level="error",
            timeout_graceful_shutdown=CLOSING_SECONDS,
        )
        self.uvicorn = uvicorn.Server(config)
        self.bench.warm_up()

    def run(self) -> None:
        self.uvicorn.run([self.socket])

    def finish(self) -> None:
        """Without this, the tables could stay behind the decisions unnoticed."""
        for name in ("learn", "crops", "publish"):
            task = self.bench.tasks[name]
            if task.progress:
                console.print(task.progress)
            task.wait()
        reviewed = self.bench.session.now().reviewed
        if not is_current(reviewed):
            console.print("Your decisions are saved. Bringing the tables and the report up to date.")
            for failure in self.bench.publish().failures:
                console.print(f"Warning: {failure}")
        console.print(f"The results follow your decisions: open {reviewed.job.folder / REPORT}")


def _application(bench: Workbench) -> Starlette:
    routes = [
        Route("/", _page),
        Route("/api/{name}", _call, methods=["POST"]),
        Route("/tiles/{photo}/{level:int}/{column:int}/{row:int}", _tile),
        Route("/files/{name}", _file),
    ]
    application = Starlette(routes=routes, exception_handlers={InputError: _refusal, OSError: _refusal})
    application.state.bench = bench
    return application


def _page(request: Request) -> Response:
    loader = ChoiceLoader([PackageLoader("plankexp.review.page"), PackageLoader("plankexp.reports")])
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template(
        "review.html"
    )
    nonce = secrets.token_urlsafe()
    folder = printable(request.app.state.bench.session.folder.resolve().name)
    headers = PRIVATE | {"Content-Security-Policy": PAGE_POLICY.format(nonce)}
    return HTMLResponse(template.render(folder=folder, nonce=nonce), headers=headers)


async def _call(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in CALLS:
        raise HTTPException(404)
    try:
        asked = _REQUEST_TYPES[name].validate_json(await request.body())
    except ValidationError as error:
        raise InputError(f"the page's request is not valid: {error.errors()[0]['msg']}") from error
    _, answer_to = CALLS[name]
    answer = await run_in_threadpool(answer_to, request.app.state.bench, asked)
    return Response(to_json(answer), media_type="application/json", headers=PRIVATE)


def _tile(request: Request) -> Response:
    bench: Workbench = request.app.state.bench
    job = bench.session.now().reviewed.job
    place = request.path_params
    photo = photo_with(job, place["photo"])
    jpeg = bench.pixels.tile(job, photo, place["level"], place["column"], place["row"])
    return Response(jpeg, media_type="image/jpeg", headers=PRIVATE)


def _file(request: Request) -> Response:
    folder = request.app.state.bench.session.folder
    name = request.path_params["name"]
    if name not in offered_files(folder):
        raise HTTPException(404)
    if name == REPORT:
        return FileResponse(folder / name, headers=PRIVATE | {"Content-Security-Policy": FILE_POLICY})
    return FileResponse(folder / name, filename=name, headers=PRIVATE)


def _refusal(_: Request, error: Exception) -> Response:
    return PlainTextResponse(as_sentence(error), status_code=400, headers=PRIVATE)
