"""Status reports. They are uploaded, previewed and withdrawn as statements are, and show no movement of money."""
