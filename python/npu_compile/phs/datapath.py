"""A programmable PE as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Datapath:
    streams: tuple[int, ...]  # bits of each input that a streamer feeds
    registers: tuple[int, ...]  # bits of each input that firmware sets once for a job
    results: tuple[int, ...]  # bits of each output
    switches: tuple[int, ...]  # bits of each switch
