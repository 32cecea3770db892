"""The datapipes that torchdata adds to those of PyTorch, under torchdata's own class names."""
