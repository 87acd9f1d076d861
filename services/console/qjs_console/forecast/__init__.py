"""The night to come, played through in memory by the dispatcher's rules."""
