"""What each StableHLO op means in core ops, one file a family."""
