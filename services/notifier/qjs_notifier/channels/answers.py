"""The two ways in which a delivery does not go."""


class NotSent(Exception):
    def __init__(self, answer: str, *, for_good: bool = False, stage: str = "") -> None:
        super().__init__(answer)
        self.for_good, self.stage = for_good, stage


class Unreachable(NotSent):
    """Nothing can go to this server just now."""


class Declined(NotSent):
    """The server would not take this one."""


class Withdrawn(Exception):
    """It was cancelled, or its channel disabled, after it had been taken in hand."""
