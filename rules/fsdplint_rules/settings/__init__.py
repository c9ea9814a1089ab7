"""What each reader of FSDP settings accepts, as tables, and settings seen through such a table."""
