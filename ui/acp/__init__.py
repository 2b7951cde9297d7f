"""Stagedoor as an agent of the Agent Client Protocol, so that an editor is one more UI of its chats."""
