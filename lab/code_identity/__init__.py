"""Identifies user code: the values that it refers to, and the files that it imports."""
