"""The list of partners, and the page of each. They count nothing themselves, and show what other packages work out."""
