"""Actors, supervisors and the listener. Internal; knows nothing of chats or files."""
