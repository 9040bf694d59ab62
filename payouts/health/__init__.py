"""How each network is doing behind each partner just now, and what follows for sending."""
