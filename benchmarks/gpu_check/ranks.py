"""DistributedDataParallel over NCCL, with a rank for each GPU, and workers."""

import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import feedline as fl
from gpu_check import DEVICE, REHEARSAL, verdict

COUNT = 100 if REHEARSAL else 10_001


def is_kept(index: int) -> bool:
    return index % 3 != 0


def sample(index: int) -> tuple[torch.Tensor, int]:
    return torch.full((256,), index / COUNT), index


def train() -> bool:
    """The filter leaves the ranks uneven, and each step reduces gradients."""
    if not REHEARSAL:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("gloo" if REHEARSAL else "nccl")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 1).to(DEVICE))
    pipe = fl.Range(COUNT).shuffle().sharding_filter().filter(is_kept).map(sample)
    service = fl.MultiProcessingReadingService(2)
    seen = torch.zeros(COUNT, dtype=torch.int64, device=DEVICE)
    with fl.DataLoader(pipe.batch(16).collate(), reading_service=service, device=DEVICE) as loader:
        for features, indexes in loader:
            model(features).square().mean().backward()
            seen.index_add_(0, indexes, torch.ones_like(indexes))
    dist.all_reduce(seen)
    dist.destroy_process_group()
    return seen.tolist() == [int(is_kept(index)) for index in range(COUNT)]


def check(_folder: Path) -> bool:
    size = 2 if REHEARSAL else torch.cuda.device_count()
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    variables = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    job = subprocess.run([*launcher, "-m", __name__], env=os.environ | variables, check=False)
    return verdict(job.returncode == 0, f"every sample once, with a world size of {size}")


if __name__ == "__main__":
    sys.exit(0 if train() else 1)
