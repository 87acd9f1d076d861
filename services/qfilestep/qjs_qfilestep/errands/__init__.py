"""What the console asks of this service."""
