"""OpenMP's threads do not survive a fork, and it would wait for them for ever.

The C library sees forks only once it is loaded. Before that, another library may have started the same threads.
"""

import os

limit = 0  # for kernels on the CPU; 0 leaves it to OpenMP


def note_fork() -> None:
    global limit
    limit = 1


os.register_at_fork(after_in_child=note_fork)
