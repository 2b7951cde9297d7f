"""Process trees, and what confines them. Knows no chats."""
