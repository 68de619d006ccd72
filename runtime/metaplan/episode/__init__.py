"""The ask-and-tell interface: argument validation, offers and logging."""
