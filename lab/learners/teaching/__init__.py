"""Teaching by correction: human-gated DAgger (Ross et al., 2011; Kelly et al., 2019)."""
