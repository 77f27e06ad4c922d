"""The commands that pip installs. Each hands its process over to the program inside the package."""

import importlib.util
import os
import signal
import sys
from typing import NoReturn


def become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    core = importlib.util.find_spec("cinn._core")  # in an editable install, this file is elsewhere
    assert core and core.origin
    os.execv(os.path.join(os.path.dirname(core.origin), "bin", name), [name, *sys.argv[1:]])


def cinnc() -> NoReturn:
    become("cinnc")


def cinnbench() -> NoReturn:
    become("cinnbench")
