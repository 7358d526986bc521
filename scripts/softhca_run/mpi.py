# SPDX-License-Identifier: GPL-2.0
"""What makes a bare `mpirun` spread its ranks over the nodes, and use RDMA between them or fail."""

from softhca_run.cluster import NODES

_HOSTS = f"{NODES}/hosts"
_SHELL = f"{NODES}/remote-shell"

ENVIRONMENT = {
    # Both libraries move their data with UCX.
    "UCX_TLS": "^tcp",
    # With its default, ucp_put_bw of UCX 1.22 hangs on any device that lacks DEVX.
    "UCX_FENCE_MODE": "weak",

    # Open MPI. Version 5 takes those that begin with PRTE.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_default_hostfile": _HOSTS,
    "PRTE_MCA_prte_default_hostfile": _HOSTS,
    "OMPI_MCA_plm_rsh_agent": _SHELL,
    "PRTE_MCA_plm_ssh_agent": _SHELL,
    "OMPI_MCA_rmaps_base_mapping_policy": "node:oversubscribe",
    "PRTE_MCA_rmaps_default_mapping_policy": "node:oversubscribe",
    # The nodes share the guest's CPUs.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Left to itself it takes UCX only for a ConnectX.
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "OMPI_MCA_osc": "ucx,sm",
    "OMPI_MCA_btl": "self",

    # MPICH.
    "HYDRA_HOST_FILE": _HOSTS,
    "HYDRA_LAUNCHER": "rsh",
    "HYDRA_LAUNCHER_EXEC": _SHELL,
}

# Launchers expect a remote shell to join its arguments into one script, as ssh does.
PREPARE = f"""printf '%s\\n' '#!/bin/sh' 'node=$1; shift; exec /run/on-node "$node" "$*"' >{_SHELL}
chmod +x {_SHELL}"""
