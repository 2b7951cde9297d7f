"""The built-in agent, and the demo's scripted one."""
