"""Joins the other hosts of a run, if there are any. One host alone opens no port."""

import importlib.util
import ipaddress
import os
from typing import Any

import jax

from pivit_jax.errors import UserError

PATIENCE: dict[str, Any] = {
    "heartbeat_timeout_seconds": 30,  # after which the others give a silent host up, and exit
    "shutdown_timeout_seconds": 60,  # the same, for a host that left with an error
}


def join_cluster(
    coordinator: str | None = None, hosts: int | None = None, host_id: int | None = None
) -> None:
    """Without the three values, looks for a Slurm step or a Cloud TPU pod. Call it before using JAX."""
    if jax.distributed.is_initialized():
        return
    if (coordinator, hosts, host_id) == (None, None, None):
        if _in_slurm_step() or _in_tpu_pod():
            jax.distributed.initialize(**PATIENCE)
        return
    if coordinator is None or hosts is None or host_id is None or not 0 <= host_id < hosts:
        raise UserError(
            "give --coordinator, --hosts and --host-id (from 0 to one less than --hosts) together"
        )
    address, _, port = coordinator.rpartition(":")
    if not (address and port.isdigit()):
        raise UserError(f"--coordinator {coordinator}: not ADDRESS:PORT")
    if hosts > 1:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host_id,
            cluster_detection_method="deactivate",
            # JAX would listen on every interface. A name may mean loopback on its own host, so leave those.
            coordinator_bind_address=coordinator if _is_literal(address) else None,
            **PATIENCE,
        )


def _in_slurm_step() -> bool:
    """Whether `srun` started several tasks. A batch script's own shell has no step."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def _in_tpu_pod() -> bool:
    if importlib.util.find_spec("libtpu") is None:
        return False
    # JAX has no public way to count the hosts without also starting the coordinator.
    from jax._src.clusters.cloud_tpu_cluster import GceTpuCluster, GkeTpuCluster

    cluster = next((one for one in (GkeTpuCluster, GceTpuCluster) if one.is_env_present()), None)
    return cluster is not None and cluster.get_process_count() > 1


def _is_literal(address: str) -> bool:
    try:
        ipaddress.ip_address(address.strip("[]"))
    except ValueError:
        return address == "localhost"
    return True
