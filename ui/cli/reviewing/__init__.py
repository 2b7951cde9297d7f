"""Deciding what waits by question and answer, as `git add -p` does. `review` and `chat` share it."""
