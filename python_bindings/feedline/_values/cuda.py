"""What the prefetcher asks of the trainer's framework."""

import sys


def current_stream(device: int) -> int:
    """The handle of torch's current stream on `device`, or 0 for the default stream."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    return int(torch.cuda.current_stream(device).cuda_stream)


def free_cached_memory() -> None:
    """torch keeps the device memory that its tensors have used, and may keep all there is."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
