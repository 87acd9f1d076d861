"""Fires and admits runs, relays events, and watches for lost and overdue work."""
