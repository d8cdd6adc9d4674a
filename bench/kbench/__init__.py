"""The GPU benchmark of kbest's TopK. See docs/benchmarks.md."""
