"""Runs `door_planner` in subprocesses, in an environment that uv creates, where this Python has no OMPL wheel."""

import atexit
import json
import os
import subprocess
from collections.abc import Generator
from contextlib import suppress
from functools import cache

from . import door_planner

OMPL_REQUIREMENT = "ompl>=2.0.1"
OMPL_PYTHON_VERSIONS = ">=3.10,<3.14"  # those with an OMPL wheel

Server = subprocess.Popen[bytes]


def build_server_command() -> list[str]:
    from uv import find_uv_bin

    options = ["--quiet", "--no-project", "--isolated", "--python", OMPL_PYTHON_VERSIONS, "--with", OMPL_REQUIREMENT]
    return [find_uv_bin(), "run", *options, "python", "-I", door_planner.__file__]


def _start_server() -> Server:
    # The server exits when its stdin closes. Its own session keeps Ctrl-C from printing a second traceback.
    command, pipe = build_server_command(), subprocess.PIPE
    server = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
    atexit.register(_stop_server, server)
    return server


def _stop_server(server: Server) -> None:
    server.terminate()
    with suppress(BrokenPipeError), server:  # closes the pipes, and waits
        pass


@cache
def _get_idle_servers(process_id: int) -> list[Server]:
    """One pool for each `process_id`, so that a forked child never uses its parent's pipes."""
    return []


def _request_step(server: Server, door: tuple[float, float] | None) -> door_planner.Step:
    assert server.stdin and server.stdout
    with suppress(BrokenPipeError):
        server.stdin.write(f"{json.dumps(door)}\n".encode())
        server.stdin.flush()
    if not (reply := server.stdout.readline()):
        raise RuntimeError(
            f"the OMPL subprocess exited with status {server.wait()}; "
            f"uv must be able to install {OMPL_REQUIREMENT} on Python {OMPL_PYTHON_VERSIONS}"
        )
    check_count, solution = json.loads(reply)
    return check_count, solution and (solution[0], [(x, y) for x, y in solution[1]])


def plan_path(door_centre: float, door_width: float) -> Generator[door_planner.Step, None, None]:
    """Yield the steps of `door_planner.plan_path`. Each unfinished search holds one server, which is then reused."""
    idle_servers = _get_idle_servers(os.getpid())
    try:
        server = idle_servers.pop()
    except IndexError:
        server = _start_server()
    step = _request_step(server, (door_centre, door_width))
    # A server whose request raised may have an unread reply, so it does not return to the pool.
    with suppress(GeneratorExit):
        while step[1] is None:
            yield step
            step = _request_step(server, None)
    idle_servers.append(server)
    if step[1] is not None:
        yield step
