"""What each OpenVINO kernel accepts and how it is written, with the ways around its quirks. Every file is loaded."""
