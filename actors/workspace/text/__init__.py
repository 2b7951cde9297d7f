"""Encodings, edits, hunks and merges. Pure."""
