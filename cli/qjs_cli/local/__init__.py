"""The installation on this computer."""
