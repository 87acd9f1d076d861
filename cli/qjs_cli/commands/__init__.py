"""The commands, by subject. Heavy imports stand inside the commands that need them, so that the others start fast."""
