"""A command in a process of its own, forked from one that has the slow imports done. It may be mistreated."""

import multiprocessing
import os
import runpy
import socket
import sys
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

import torch.multiprocessing

CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
# Albumentations stays out, so that each command shows that importing it asks nothing of the network.
LIBRARIES = ["torch._dynamo", "lightning", "timm", "kornia", "hydra", "matplotlib.figure"]
OWN_MODULES = ["predict", "runs.naming", "runs.engine.stage", "tasks.segmentation"]
CONTEXT.set_forkserver_preload([*LIBRARIES, *(f"plankexp.{name}" for name in OWN_MODULES)])
KILLED = 137


def fork_ranks():
    """A job's ranks are then forked too. A new interpreter for each rank of each stage takes many seconds."""
    method = CONTEXT.get_start_method()
    torch.multiprocessing.spawn = partial(torch.multiprocessing.start_processes, start_method=method)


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
    fork_ranks()
    sys.argv = ["plankexp", *arguments]
    runpy.run_module("plankexp", run_name="__main__")
