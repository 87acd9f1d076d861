"""Applies DDAS rules to the accounts in a firm's own database."""
