"""Getting back to safe records after a restore."""
