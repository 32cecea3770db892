"""Starts ranks, finds them through torch.distributed, and gathers their outputs."""
