"""One function and one YAML file per rule."""
