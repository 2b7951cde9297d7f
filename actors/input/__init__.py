"""What people type and attach."""
