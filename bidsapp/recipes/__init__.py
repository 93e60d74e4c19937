"""One TOML file per analysis, the registry of steps, and building and saving models."""
