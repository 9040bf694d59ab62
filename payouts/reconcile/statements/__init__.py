"""Uploading statements and looking at them, in the browser and through the API."""
