"""Turns the rows of a company's export into payouts, and withdraws them."""
