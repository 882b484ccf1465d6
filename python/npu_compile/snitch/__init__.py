"""The Snitch back end: from the `stream` dialect to stream registers and frep loops."""
