from mpi4py import MPI
from torch.distributed.device_mesh import init_device_mesh

__all__ = ["MPI", "init_device_mesh"]

color = 0
REPLACE = {
    "mesh.get_group": 'init_device_mesh("cpu", (1,), mesh_dim_names=("dp",)).get_group',
    "launch(count_samples, 4": "launch(count_samples, 1",
}


def after():
    assert globals()["counts"] == [3 * 1001]
