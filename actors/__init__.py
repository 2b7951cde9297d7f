"""The server's actors. Internal: programs use the wire or `stagedoor.ui.client`."""
