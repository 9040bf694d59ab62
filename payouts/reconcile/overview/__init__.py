"""The reconciliation overview."""
