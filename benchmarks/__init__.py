"""vox2d beside its peers, on the same files in one run. docs/performance.md has the results."""
