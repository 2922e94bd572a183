"""Other tools' network files.

Each format's module turns text into a list of `description.Node`, and back. `to_model` makes a
model of that list, and `from_model` the list of a model, given the format's `Capabilities`. So
table order, checks and respelling are written once.
"""
