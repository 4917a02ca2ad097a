"""Migrations of data that earlier releases stored, with one module for each format.

The library's SQLite schema is migrated in `lab.library`, because that needs the library's rules.
"""
