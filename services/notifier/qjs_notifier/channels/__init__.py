"""The ways a message reaches a person."""
