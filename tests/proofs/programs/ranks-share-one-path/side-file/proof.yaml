why: Every rank writes the side file, and the slowest one's values stay.
fails: rank 1 overwrote the file
