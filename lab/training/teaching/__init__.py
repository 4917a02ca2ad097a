"""A session of teaching by correction, which the page, the terminal and Python all use."""
