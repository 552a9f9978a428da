#!/usr/bin/python3
"""mpi4py and numpy, with files and with Python's ways to start other processes."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
me, peer = world.rank, 1 - world.rank


def show(*words):
    sys.stdout.write(" ".join(map(str, (me, *words))) + "\n")


matrix = np.random.default_rng(me).random((60, 60))
world.Allreduce(MPI.IN_PLACE, matrix)
show("spectrum", np.linalg.eigvalsh(matrix @ matrix.T)[-1].round(6), np.abs(np.fft.fft2(matrix)).sum().round(6))
show("objects", world.sendrecv({"from": me, "bulk": "x" * 100000}, peer)["from"], world.allgather(me))

np.save(f"own.{me}.npy", np.arange(50000) * (me + 1))
world.Barrier()
show("mapped", np.load(f"own.{peer}.npy", mmap_mode="r").sum())

shared = MPI.File.Open(world, "shared", MPI.MODE_CREATE | MPI.MODE_WRONLY)
shared.Write_at_all(me * 4000, np.full(1000, me, np.int32))
shared.Close()

show("subprocess", subprocess.run(["sort", "-r"], input="a\nb\n", capture_output=True, text=True, check=True).stdout.split())
show("system", os.waitstatus_to_exitcode(os.system("kill -TERM $$")))
try:
    subprocess.run(["sleep", "600"], timeout=0.05, check=False)
except subprocess.TimeoutExpired:
    show("timed out")
with multiprocessing.Pool(2) as pool:
    show("pool", pool.map(abs, [-1, -2, -3]))
