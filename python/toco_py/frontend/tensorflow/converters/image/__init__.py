"""Image processing and object detection."""
