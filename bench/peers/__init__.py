"""Other trainers, configured with the lab's networks and presets."""
