"""The bytes of a TFLite file, and the versions of the runtime that read them."""
