"""The process that writes the index. It imports nothing of the kernel, so it is small and starts quickly."""
