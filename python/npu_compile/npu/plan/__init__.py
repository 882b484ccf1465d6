"""Plans memory and time: tiles, layouts, scratchpad addresses and transfers."""
