"""The learning algorithms. None depends on the page, on files or on a particular game."""
