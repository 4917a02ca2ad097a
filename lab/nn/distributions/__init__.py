"""Action distributions with their hand-written gradients."""
