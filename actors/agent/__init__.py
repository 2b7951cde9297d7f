"""Agents: the built-in loop, the scripted demo and ACP processes."""
