"""The settings of each kind of step. A step is known by the key that names its kind."""
