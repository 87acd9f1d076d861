"""What the steps that run SQL share: reading it, binding its values, and writing its rows."""
