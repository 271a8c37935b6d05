"""What each LiteRT kernel accepts and how it is written, with the ways around its quirks. Every file here is loaded."""
