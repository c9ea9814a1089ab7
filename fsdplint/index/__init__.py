"""What is known of the whole project without walking it."""
