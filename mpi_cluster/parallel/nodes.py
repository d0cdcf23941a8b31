"""Which ranks share a node, and so its cores and memory."""

import zlib

from mpi_cluster.base.machine import Seat
from mpi_cluster.parallel.comm import Comm


def seats_on_node(comm: Comm) -> tuple[Seat, list[Seat]]:
    """This rank's seat, and a list that has those of all the ranks on its host. Collective."""
    seat = Seat.here()
    with comm.split(zlib.crc32(seat.host.encode(errors="replace")) >> 1) as node:
        return seat, node.allgather(seat)
