"""The wire: commands, events, outcomes, errors, limits and the codec. No I/O."""

VERSION = "0.1.0"
