"""Training on several hosts: joining them, and making sure that they are doing the same thing."""

import os
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxalign.errors import InputError, first_line
from jaxalign.files import digest


def join_hosts(coordinator: str | None = None, processes: int | None = None, process_id: int | None = None) -> None:
    """Joins this process to the others that train the same run. Call it before any other use of JAX.

    With no arguments, JAX asks Slurm, Open MPI or the TPU pod. Without a scheduler, give all three.

    Args:
        coordinator: HOST:PORT of process 0.
        processes: how many there are.
        process_id: this one's number, from 0.

    >>> from jaxalign.training import join_hosts
    >>> join_hosts(processes=2)
    Traceback (most recent call last):
    jaxalign.errors.InputError: coordinator, processes and process_id go together
    """
    given = [value is not None for value in (coordinator, processes, process_id)]
    if any(given) and not all(given):
        raise InputError("coordinator, processes and process_id go together")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"the coordinator is HOST:PORT, not {coordinator!r}")
    local = coordinator is not None and coordinator.startswith(("localhost:", "127."))
    # Under Slurm JAX would take one GPU a process. With one process a node, that would leave the others idle.
    one_per_node = "SLURM_NTASKS" in os.environ and os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_NNODES")
    gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", 0)) if one_per_node else 0
    # This service would take SIGTERM and do nothing with it. Training saves by itself, and all else may just end.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=list(range(gpus)) or None,
            cluster_detection_method="deactivate" if all(given) else None,
            coordinator_bind_address=coordinator if local else None,
        )
    except ValueError as error:
        raise InputError(f"cannot join the other hosts: {first_line(error)}") from error


def require_agreement(what: str, content: Any) -> None:
    """Waits for every host, and fails on all of them unless they pass the same `content`."""
    if jax.process_count() > 1:
        hashes = multihost_utils.process_allgather(np.frombuffer(bytes.fromhex(digest(content)), np.uint8))
        if (hashes != hashes[0]).any():
            raise InputError(f"the hosts differ in {what}")
