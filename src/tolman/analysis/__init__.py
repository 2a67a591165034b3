"""Looking at environments and at finished runs."""
