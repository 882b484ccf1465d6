"""The one definition of the math functions, which the PE, the core and the host all follow."""
