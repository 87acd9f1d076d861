"""The limit: starting the jobs' processes and reading their output, with no scheduler and no record."""

import os
import signal
from collections import deque

import workload
from workload import SETTINGS


def work():
    running = deque()
    for _ in range(SETTINGS.jobs // SETTINGS.workers):
        if len(running) == SETTINGS.slots:
            pid, output = running.popleft()
            os.read(output, 65536)
            os.close(output)
            os.waitpid(pid, 0)
        workload.mark(0)
        output, its_end = os.pipe()
        files = [(os.POSIX_SPAWN_DUP2, its_end, file) for file in (1, 2)]
        running.append((os.posix_spawn("/bin/true", ["true"], {}, file_actions=files, setsid=True), output))
        os.close(its_end)
    signal.pause()


workload.main(lambda _: None, work, lambda: None)
