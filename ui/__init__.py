"""What people and programs hold: the Python client, command line, web page and MCP bridge."""
