"""A command in a process of its own, forked from one that has the slow imports done. It may be mistreated."""

import multiprocessing
import os
import runpy
import socket
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
CONTEXT.set_forkserver_preload(
    ["torch", "torch._dynamo", "lightning", "timm", "kornia", "hydra", "scipy.stats"]
)
KILLED = 137


def forked(*arguments, cwd, die_at_write=None, largest_file=None, spare_memory=None):
    """`die_at_write` counts files opened for writing or renamed under `cwd`. Any use of the network fails."""
    with TemporaryDirectory() as folder:
        logs = [Path(folder, name) for name in ("out", "err", "writes")]
        given = (
            list(map(str, arguments)),
            str(cwd),
            dict(os.environ),
            logs,
            die_at_write,
            largest_file,
            spare_memory,
        )
        process = CONTEXT.Process(target=_run, args=given)
        process.start()
        process.join(300)
        process.kill()
        done = CompletedProcess(arguments, process.exitcode, *(log.read_text("utf-8") for log in logs[:2]))
        done.writes = logs[2].stat().st_size
    assert "NETWORK" not in done.stderr, done.stderr
    return done


def _run(arguments, cwd, environment, logs, die_at_write, largest_file, spare_memory):
    os.chdir(cwd)
    os.environ.update(environment)
    *streams, tally = (os.open(log, os.O_WRONLY | os.O_CREAT) for log in logs)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
    if largest_file:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if spare_memory and sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare_memory, used + spare_memory))

    def watch(event, details):
        if event == "socket.getaddrinfo" or (
            event == "socket.connect" and details[0].family != getattr(socket, "AF_UNIX", None)
        ):
            print("NETWORK", details, file=sys.stderr)
            raise OSError("no network in tests")
        writes = event == "os.rename" or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if (
            writes
            and not isinstance(details[0], int)
            and Path(os.fsdecode(details[0])).absolute().is_relative_to(cwd)
        ):
            os.write(tally, b".")
            if os.fstat(tally).st_size == die_at_write:
                os._exit(KILLED)  # no handler runs and no buffer is flushed, as after SIGKILL

    sys.addaudithook(watch)
    sys.argv = ["plankexp", *arguments]
    runpy.run_module("plankexp", run_name="__main__")
