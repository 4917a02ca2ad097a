"""Adam, the SOAP preconditioner, and the optimiser that applies them to a network."""
