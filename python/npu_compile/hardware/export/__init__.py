"""Writes the files of `hw/`: generated and handwritten RTL, and the lists of them."""
