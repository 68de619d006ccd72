"""Collection of training worlds with the user's generator and solver."""
