"""Output formats. Each is a module with `prepare(model, options)`, `paths(output_file)` and `write(model, files)`."""
