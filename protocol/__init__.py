"""The wire: commands, events, outcomes, errors, limits and the codec. No I/O."""
