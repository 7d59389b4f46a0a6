"""The graphs of fields."""
