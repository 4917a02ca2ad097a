"""The applications: the command line, the HTTP server and the page's workers."""
