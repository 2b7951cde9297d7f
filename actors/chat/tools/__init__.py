"""What an agent does: calls, file tools, commands and jobs."""
