"""What each runtime and device that reads TFLite files can run."""
