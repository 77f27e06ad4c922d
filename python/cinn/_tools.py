"""The commands that pip installs. Each hands its process over to the program inside the package."""

import os
import signal
import sys
from typing import NoReturn


def become(name: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", name), [name, *sys.argv[1:]])


def cinnc() -> NoReturn:
    become("cinnc")


def cinnbench() -> NoReturn:
    become("cinnbench")
