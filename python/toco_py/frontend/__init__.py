"""From a framework's files to the flat model."""
