why: The second rank to delete the old checkpoint finds it gone.
fails: (?s)shutil.rmtree.*FileNotFoundError
