"""Agents that are processes of their own, and speak version 1 of the Agent Client Protocol."""
