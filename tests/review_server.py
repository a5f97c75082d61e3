"""The review server in a thread of the test's own process."""

from contextlib import contextmanager
from threading import Thread

from plankexp.review.page.server import ReviewServer


@contextmanager
def serving(folder):
    server = ReviewServer(folder)
    thread = Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.uvicorn.should_exit = True
        thread.join()
        for task in server.bench.tasks.values():
            task.wait()
