"""From rules to set-based statements, and running those on some accounts."""
