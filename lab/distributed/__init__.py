"""Worker processes, their connections, and stop signals."""
