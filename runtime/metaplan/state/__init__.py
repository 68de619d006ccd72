"""What an episode knows: its sub-problems, its events and its clock."""
