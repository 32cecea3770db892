"""Turns a graph of datapipes into a `Pipe`, and runs that for DataLoader2."""
