"""Who gets in: passwords, codes, throttling, and the first administrator."""
