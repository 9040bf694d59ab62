"""Reading status reports: pain.002, and tables of statuses."""
