"""Tabular models: their one internal form, and the ways in and out of it."""
