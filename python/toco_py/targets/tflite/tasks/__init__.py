"""--task: the inputs, outputs and metadata that MediaPipe Tasks and Android Studio expect."""
