"""Overloads one server for minutes, and checks that it stays right, busy and level."""
