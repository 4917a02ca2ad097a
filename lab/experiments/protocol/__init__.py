"""The founding experiment: `classic` with and without behaviour cloning, over three seeds."""
