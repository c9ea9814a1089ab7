why: The second rank to delete the old checkpoint finds it gone.
fails: FileNotFoundError.*step0
