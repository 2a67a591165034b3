"""The run folder on disk: its layout, checkpoints and logs."""
