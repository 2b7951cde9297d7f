"""A chat: its rules as plain synchronous code, and the thin actor around them."""
