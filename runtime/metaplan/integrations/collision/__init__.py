"""What the Pinocchio and MuJoCo checkers share. It imports NumPy and SciPy, and neither of those libraries."""
