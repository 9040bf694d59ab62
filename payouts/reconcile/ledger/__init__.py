"""The company's own ledger: storing its entries, and matching them with payouts."""
