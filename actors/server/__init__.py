"""The root supervisor, the config file, the state folder, the status and the notifier."""
