"""Operators of classical machine learning."""
