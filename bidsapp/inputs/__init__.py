"""Other tools' files, read into typed objects."""
