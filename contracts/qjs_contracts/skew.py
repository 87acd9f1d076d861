"""How far a computer's clock may be from the database's, by which everything is scheduled."""

_MOST_SECONDS = 5


def skew_in_words(ahead: float) -> tuple[bool, str]:
    """Whether it is near enough, and a sentence."""
    if abs(ahead) <= _MOST_SECONDS:
        return True, f"Within {_MOST_SECONDS} s of the database's."
    way = "ahead of" if ahead > 0 else "behind"
    return False, f"It is {abs(ahead):,.0f} s {way} the database's. Have both keep time by NTP."
