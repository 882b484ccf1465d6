"""The long form of the random programs: many seeds, each through several tiers."""
