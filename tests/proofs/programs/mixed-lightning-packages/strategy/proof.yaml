why: The two packages have classes of the same name that do not know each other.
fails: You selected an invalid strategy name
fix: safe
family: lightning
