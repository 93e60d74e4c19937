"""The question of how fast a score will change after the scan."""
