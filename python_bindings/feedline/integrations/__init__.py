"""What trainers need to run a loader exactly. A trainer is imported only on demand."""
