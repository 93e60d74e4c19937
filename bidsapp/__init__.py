"""alzlearn: dementia classification from brain imaging derivatives, honestly validated."""

__version__ = "0.1.0"
