"""The command that opens a prediction in the browser."""

import os
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MAX_PORT = 65535


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that predict wrote.")],
    port: Annotated[
        int, Option(min=0, max=MAX_PORT, help="By default, any free port.", show_default=False)
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Correct the results in your browser, let the model learn, and measure the error of the counts."""
    from plankexp.review.page.server import review

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # it then ends as after Ctrl+C
    review(folder, port, browser=not no_browser)
    # The model may still be looking at objects, and PyTorch aborts if Python ends in the usual way then.
    os._exit(0)
