"""The file formats that the lab reads and writes. No file is ever unpickled."""
