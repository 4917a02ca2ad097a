"""Evaluates finished runs on the same levels, compares them, and writes the report's files."""
