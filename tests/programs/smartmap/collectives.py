"""Collectives through mpi4py, which loads MPI late and out of the global scope, and a fork with the heap in use."""

import os
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
me, size = world.rank, world.size

vector = array("d", range(me, me + 50000))
world.Allreduce(MPI.IN_PLACE, vector)
expected = array("d", (size * i + size * (size - 1) // 2 for i in range(50000)))
assert vector == expected

child = os.fork()
if child == 0:
    intact = vector == expected
    vector[7] = -1
    os._exit(0 if intact else 1)
assert os.waitpid(child, 0)[1] == 0 and vector == expected

assert world.bcast({"from": me}, root=1) == {"from": 1}
assert world.allgather("x" * me) == ["x" * rank for rank in range(size)]
assert world.alltoall([(me, rank) for rank in range(size)]) == [(rank, me) for rank in range(size)]
world.Barrier()
