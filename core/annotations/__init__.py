"""User data that cannot be rebuilt: annotations, model results and forgotten ids."""
