"""Requests without search, in which a model reads stored claims. What it says is checked before it is used."""
