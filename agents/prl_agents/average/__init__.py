"""Agents for the average-reward setting."""
