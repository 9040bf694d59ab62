"""The company's own files: its history and its ledger."""
