why: The second rank to make the link finds it there.
fails: FileExistsError.*latest
