"""The life of a batch: opening, chunks, closing, events."""
