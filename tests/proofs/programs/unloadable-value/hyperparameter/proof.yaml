why: A recorded path saves, and then stops the resume.
fails: Weights only load failed
fix: unsafe
family: lightning
ranks: 1
