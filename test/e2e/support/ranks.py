"""Starts and watches the ranks of a job, on this machine only."""

import os
import time
from pathlib import Path

from checkpoints import QUICK
from driver import compile_model, make

# Shared memory and the loopback keep a job on this machine.
LOCAL = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}
ENVIRONMENT = QUICK | LOCAL
MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
MPIRUN += ["--allow-run-as-root"] * (os.geteuid() == 0)


def flags(mesh):
    """From such as "tp2 pp3"."""
    return [word for part in mesh.split() for word in (f"--{part[:2]}", part[2:])]


def build(model, folder, mesh, *options, cflags="-O0"):
    compile_model(model, folder, *flags(mesh), *options)
    return make(folder, "net", f"CFLAGS={cflags} -Wall -Wextra -Werror")


def processes_of(program):
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        try:
            if link.readlink() == program:
                found.append(int(link.parent.name))
        except OSError:
            pass  # It has ended, or is another user's.
    return sorted(found)


def wait_until(condition, seconds):
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        time.sleep(0.05)
    return condition()
