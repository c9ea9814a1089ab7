why: The default load refuses an `argparse.Namespace`.
fails: Unsupported global. GLOBAL argparse.Namespace
fix: unsafe
ranks: 1
