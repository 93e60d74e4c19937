"""From one scan's inputs to its written features."""
