"""A module for each public verb. The command line and Python programs call the same functions."""
