"""What waits for a person, and how it reaches the real folder."""
