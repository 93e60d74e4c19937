"""A simulated study with known effects in known regions."""
