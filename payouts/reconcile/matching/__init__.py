"""Works out what a statement's lines are, a column at a time. Nothing here changes a payout."""
