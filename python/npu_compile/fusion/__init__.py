"""Joins and rewrites the nests of a function, and says which unit each is meant for."""
