"""What each framework's calls mean. A module here adds effects to `training`, and imports no other framework."""
