"""Getting back to safe books after a restore."""
