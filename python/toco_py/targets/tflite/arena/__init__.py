"""The RAM of a microcontroller: how much a file needs in TensorFlow Lite Micro, and how to make that less."""
