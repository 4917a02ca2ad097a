"""Example plugins to read and copy. Run one with `skyline --import lab.examples.NAME train`."""
