"""The OpenVINO IR target."""
