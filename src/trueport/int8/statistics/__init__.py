"""What is known of each tensor's values: collected in one pass, saved and merged."""
