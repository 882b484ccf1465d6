"""Programmable hardware synthesis: scalar bodies, their merge into one PE, and mapping onto it."""
