"""What all estimators share: input checks, hand-over, saved state, threads."""
