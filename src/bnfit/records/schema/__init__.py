"""What a column's values are: states, numbers or missing."""
